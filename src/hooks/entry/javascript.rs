//! Outlines a JavaScript hook from its syntax tree.

use std::ops::ControlFlow;

use tree_sitter::{Node, Parser};

use super::outline::{Function, Outline};

const FUNCTIONS: [&str; 7] = [
    "arrow_function",
    "function_expression",
    "function_declaration",
    "generator_function",
    "generator_function_declaration",
    "method_definition",
    "class_declaration",
];
const DECLARATIONS: [&str; 2] = ["lexical_declaration", "variable_declaration"];
const NAMES: [&str; 2] = ["identifier", "shorthand_property_identifier"];

/// Code with a syntax error gets an empty outline. The error is reported when the code runs.
pub fn outline(code: &str) -> Outline {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_javascript::LANGUAGE.into()).expect("the grammar fits the parser");
    let mut reader = Reader { code, outline: Outline::default(), exported_names: Vec::new() };
    if let Some(tree) = parser.parse(code, None).filter(|tree| !tree.root_node().has_error()) {
        for statement in children(tree.root_node()) {
            reader.add_statement(statement);
        }
    }
    for function in &mut reader.outline.functions {
        function.is_exported |= reader.exported_names.contains(&&*function.name);
    }
    reader.outline
}

struct Reader<'a> {
    code: &'a str,
    outline: Outline,
    exported_names: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    fn text(&self, node: Node) -> &'a str {
        &self.code[node.byte_range()]
    }

    fn add_statement(&mut self, statement: Node) {
        let expression = statement.named_child(0).filter(|_| statement.kind() == "expression_statement");
        if statement.kind() == "export_statement"
            && let Some(declaration) = statement.child_by_field_name("declaration")
        {
            self.add_declaration(declaration, true);
        } else if statement.kind() == "export_statement"
            || expression.is_some_and(|found| self.assigns_to_exports(found))
        {
            return self.add_export(statement);
        } else if is_function(statement) || DECLARATIONS.contains(&statement.kind()) {
            self.add_declaration(statement, false);
        } else if expression.is_some_and(is_function) {
            self.outline.functions.push(Function::new("", statement.byte_range()));
        } else if expression.is_none_or(|found| found.kind() != "string") {
            let is_inert =
                ["comment", "hash_bang_line", "import_statement", "empty_statement"].contains(&statement.kind());
            self.outline.has_other_statements |= !is_inert;
        }
        self.add_references(statement);
        walk(statement, |node| {
            self.outline.returns_value |= node.kind() == "return_statement" && returns_literal(node);
            if is_function(node) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }

    fn assigns_to_exports(&self, expression: Node) -> bool {
        let target = expression.child_by_field_name("left").filter(|_| expression.kind() == "assignment_expression");
        target.is_some_and(|target| {
            let name = self.text(target).trim_start_matches("module.");
            name == "exports" || name.starts_with("exports.")
        })
    }

    fn add_declaration(&mut self, declaration: Node, is_exported: bool) {
        let parts = if is_function(declaration) { vec![declaration] } else { children(declaration) };
        for part in parts {
            match part.child_by_field_name("name") {
                Some(name) if is_function(part) || part.child_by_field_name("value").is_some_and(is_function) => {
                    self.outline
                        .functions
                        .push(Function { is_exported, ..Function::new(self.text(name), part.byte_range()) });
                }
                _ => self.outline.assignments.push(part.byte_range()),
            }
        }
    }

    /// Records the functions that the statement exports. Naming a function in an export does not count as calling it.
    fn add_export(&mut self, statement: Node) {
        walk(statement, |node| {
            if is_function(node) {
                self.outline.functions.push(Function { is_exported: true, ..Function::new("", node.byte_range()) });
                self.add_references(node);
                return ControlFlow::Break(());
            }
            if NAMES.contains(&node.kind()) {
                self.exported_names.push(self.text(node));
            }
            ControlFlow::Continue(())
        });
    }

    fn add_references(&mut self, root: Node) {
        walk(root, |node| {
            if NAMES.contains(&node.kind()) {
                self.outline.references.push((self.text(node).to_owned(), node.start_byte()));
            }
            ControlFlow::Continue(())
        });
    }
}

fn is_function(node: Node) -> bool {
    FUNCTIONS.contains(&node.kind())
}

/// Only a literal counts: `return {continue: false}` has no effect, whereas `return process.exit(2)` does.
fn returns_literal(statement: Node) -> bool {
    statement.named_child(0).is_some_and(|value| ["object", "false", "number", "string"].contains(&value.kind()))
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

/// Visits each node, but not those below one at which `visit` breaks. It does not recurse, since code can nest deeply.
fn walk<'tree>(root: Node<'tree>, mut visit: impl FnMut(Node<'tree>) -> ControlFlow<()>) {
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        if visit(node).is_continue() {
            pending.extend(children(node));
        }
    }
}
