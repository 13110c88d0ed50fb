//! Parses Python source to check its syntax and to find its imports.

mod imports;
mod margin;
mod notebook;
mod tree;

use std::collections::HashSet;

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Expr, ModModule, Parameters, PythonVersion, Stmt, StmtFor, StmtWith};
use ruff_python_parser::{Mode, Parsed};
use ruff_text_size::{Ranged, TextSize};

pub use imports::{TopLevelImports, imports, leading_imports, package_of, required_imports};
pub use margin::{as_shell_script, without_fence, without_margin};
pub use notebook::{CELL_SEPARATOR, Cell, translate_cells};

/// Something wrong with a piece of code.
#[derive(Debug, PartialEq)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

impl Fault {
    pub fn at(source: &str, offset: TextSize, message: impl Into<String>) -> Self {
        let before = &source.as_bytes()[..usize::from(offset).min(source.trim_end().len())];
        Self { line: before.iter().filter(|&&byte| byte == b'\n').count() + 1, message: message.into() }
    }
}

/// The Python version and the top-level constructs that a piece of code may use.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// Whether the code runs on the Python 3.11 of hotbed's base image. Otherwise the latest syntax is accepted.
    pub is_python_3_11: bool,
    pub allows_return: bool,
    pub allows_await: bool,
}

impl Dialect {
    pub const ANY: Self = Self { is_python_3_11: false, allows_return: true, allows_await: true };
}

/// Parses code and calls `read` on the tree. Fails if the code has a syntax error.
pub fn with_tree<T>(source: &str, dialect: Dialect, read: impl FnOnce(&Parsed<ModModule>) -> T) -> Result<T, Fault> {
    let version = if dialect.is_python_3_11 { PythonVersion::PY311 } else { PythonVersion::latest() };
    let checked = tree::parse(source, Mode::Module, version, |parsed| {
        if let Some(error) = parsed.errors().first() {
            return Err(Fault::at(source, error.location.start(), format!("syntax error: {}", error.error)));
        }
        if let Some(error) = parsed.unsupported_syntax_errors().first() {
            return Err(Fault::at(source, error.range.start(), format!("syntax error: {error}")));
        }
        let scope = Scope { may_return: dialect.allows_return, may_await: dialect.allows_await, ..Scope::default() };
        let mut placement = Placement { scope, first_fault: None };
        placement.visit_body(parsed.suite());
        match placement.first_fault {
            Some((offset, message)) => Err(Fault::at(source, offset, format!("syntax error: {message}"))),
            None => Ok(read(parsed)),
        }
    });
    checked.unwrap_or_else(|| Err(Fault { line: 1, message: "the code is nested too deeply".to_owned() }))
}

pub fn is_keyword(word: &str) -> bool {
    const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
        finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";
    KEYWORDS.split(' ').any(|keyword| keyword == word)
}

pub fn is_standard_library(module: &str) -> bool {
    ruff_python_stdlib::sys::is_known_standard_library(11, module)
}

/// The constructs that are allowed at a position in the code.
#[derive(Clone, Copy, Default)]
struct Scope {
    may_return: bool,
    may_yield: bool,
    may_await: bool,
    is_in_loop: bool,
}

/// Finds common mistakes that Python's grammar accepts but its compiler rejects, such as `break` outside a loop.
struct Placement {
    scope: Scope,
    first_fault: Option<(TextSize, &'static str)>,
}

impl Placement {
    fn refuse(&mut self, node: impl Ranged, message: &'static str) {
        self.first_fault.get_or_insert((node.start(), message));
    }
}

impl<'a> Visitor<'a> for Placement {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        let outside = self.scope;
        match statement {
            Stmt::Return(_) if !outside.may_return => {
                self.refuse(statement, "`return` outside a function; only `mode: function` has that");
            }
            Stmt::Break(_) | Stmt::Continue(_) if !outside.is_in_loop => {
                self.refuse(statement, "`break` or `continue` outside a loop");
            }
            Stmt::For(StmtFor { is_async: true, .. }) | Stmt::With(StmtWith { is_async: true, .. })
                if !outside.may_await =>
            {
                self.refuse(statement, "`async` outside an async function; call one with asyncio.run()");
            }
            Stmt::FunctionDef(function) => {
                self.scope =
                    Scope { may_return: true, may_yield: true, may_await: function.is_async, is_in_loop: false };
            }
            Stmt::ClassDef(_) => self.scope = Scope::default(),
            Stmt::For(_) | Stmt::While(_) => self.scope.is_in_loop = true,
            _ => {}
        }
        visitor::walk_stmt(self, statement);
        self.scope = outside;
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        let outside = self.scope;
        match expression {
            Expr::Await(_) if !outside.may_await => {
                self.refuse(expression, "`await` outside an async function; call one with asyncio.run()");
            }
            Expr::Yield(_) | Expr::YieldFrom(_) if !outside.may_yield => {
                self.refuse(expression, "`yield` outside a function")
            }
            Expr::Lambda(_) => self.scope.may_yield = true,
            Expr::Generator(_) => self.scope.may_await = true,
            _ => {}
        }
        visitor::walk_expr(self, expression);
        self.scope = outside;
    }

    fn visit_parameters(&mut self, parameters: &'a Parameters) {
        let mut names = HashSet::new();
        if let Some(twice) = parameters.iter().find(|parameter| !names.insert(parameter.name().as_str())) {
            self.refuse(twice, "a function has two parameters of one name");
        }
        visitor::walk_parameters(self, parameters);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_nesting_overflows_the_stack() {
        for piece in
            ["(", "-", "1+", "a.", "f()", "lambda a, b: ", "yield a, ", "if a, b: ", "[1,", "f'{", "1 if 1 else "]
        {
            for count in [2000, 200_000] {
                assert_eq!(imports(&format!("{}1", piece.repeat(count))), [""; 0]);
            }
        }
        assert!(with_tree(&format!("[{}]", "(1, None),".repeat(50_000)), Dialect::ANY, |_| ()).is_ok());
    }
}
