//! Outlines a Python hook from its syntax tree.

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{Expr, Parameters, Stmt};
use ruff_text_size::Ranged;

use super::outline::{Function, Outline};
use crate::python::{self, Dialect};

/// Code with a syntax error gets an empty outline. The error is reported when the code runs.
pub fn outline(code: &str) -> Outline {
    let mut outline = Outline::default();
    let _ = python::with_tree(code, Dialect::ANY, |parsed| {
        for statement in parsed.suite() {
            add_statement(&mut outline, statement);
        }
        let mut is_attribute = false;
        for token in parsed.tokens() {
            if token.kind() == TokenKind::Name && !is_attribute {
                outline.references.push((code[token.range()].to_owned(), token.start().into()));
            }
            is_attribute = token.kind() == TokenKind::Dot;
        }
    });
    outline
}

fn add_statement(outline: &mut Outline, statement: &Stmt) {
    let function =
        |name: &str, takes_only_event| Function { takes_only_event, ..Function::new(name, statement.range().into()) };
    match statement {
        Stmt::FunctionDef(def) => outline.functions.push(function(&def.name, takes_only_event(&def.parameters))),
        Stmt::ClassDef(class) => outline.functions.push(function(&class.name, false)),
        Stmt::Assign(assignment)
            if let ([Expr::Name(name)], Expr::Lambda(lambda)) = (&assignment.targets[..], &*assignment.value) =>
        {
            outline.functions.push(function(&name.id, lambda.parameters.as_deref().is_none_or(takes_only_event)));
        }
        Stmt::Expr(expression) if expression.value.is_lambda_expr() => outline.functions.push(function("", false)),
        Stmt::Expr(docstring) if docstring.value.is_string_literal_expr() => {}
        Stmt::Assign(_) | Stmt::AnnAssign(_) => outline.assignments.push(statement.range().into()),
        Stmt::Import(_) | Stmt::ImportFrom(_) | Stmt::Pass(_) => {}
        _ => outline.has_other_statements = true,
    }
}

fn takes_only_event(parameters: &Parameters) -> bool {
    parameters.iter_non_variadic_params().filter(|parameter| parameter.default.is_none()).count() <= 1
}
