//! Translates IPython's shell lines and magics into Python, as calls of the guest's `get_ipython()`.

use std::sync::LazyLock;

use regex::Regex;
use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Expr, IpyEscapeKind, PythonVersion, Stmt};
use ruff_python_parser::Mode;
use ruff_text_size::TextRange;
use serde::Serialize;
use serde_json::json;

use super::tree;

/// A line that ends one cell and begins the next, so that a whole notebook can be one run.
pub const CELL_SEPARATOR: &str = "%%";

/// Finds every line that has IPython's syntax, and a few that do not. It spares most code from being parsed.
static SIGN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mR)^[ \t]*([!%?]|pip3? )|=[ \t]*[!%]|\?[ \t]*$").expect("valid"));
/// A notebook takes this without its `!` too.
static BARE_PIP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^([ \t]*)(pip3? [a-z]+\b)").expect("valid"));
static CELL_MAGIC: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mR)\A((?:[ \t]*(?:#.*)?\r?\n)*)%%(\w+)[ \t]*(.*)$").expect("valid"));

#[derive(Debug, PartialEq, Serialize)]
pub struct Cell {
    /// With this, a traceback has the line numbers of the code as it was sent.
    pub lines_before: usize,
    pub source: String,
}

/// Returns no cells for code that needs no translation, which includes all valid Python.
pub fn translate_cells(code: &str) -> Vec<Cell> {
    if !SIGN.is_match(code) || is_python(code) {
        return Vec::new();
    }
    let mut cells = vec![Cell { lines_before: 0, source: String::new() }];
    for (line, number) in code.split_inclusive('\n').zip(1..) {
        if line.trim_end() == CELL_SEPARATOR {
            cells.push(Cell { lines_before: number, source: String::new() });
        } else {
            cells.last_mut().expect("there is a first").source += line;
        }
    }
    cells
        .into_iter()
        .map(|cell| Cell { source: translate(super::margin::without_margin(cell.source)), ..cell })
        .collect()
}

fn is_python(code: &str) -> bool {
    tree::parse(code, Mode::Module, PythonVersion::latest(), |parsed| parsed.errors().is_empty()).unwrap_or(true)
}

fn translate(cell: String) -> String {
    let Some(found) = CELL_MAGIC.captures(&cell) else { return translate_lines(cell) };
    let (whole, [comments, name, line]) = found.extract();
    let rest = &cell[whole.len()..];
    if name == "time" {
        return format!("{comments}get_ipython().time_cell(){}", translate_lines(rest.to_owned()));
    }
    let body = rest.split_once('\n').map_or("", |(_, body)| body);
    let body = if body.ends_with('\n') { body.to_owned() } else { format!("{body}\n") };
    format!("{comments}get_ipython().run_cell_magic({}, {}, {})", json!(name), json!(line), json!(body))
}

fn translate_lines(cell: String) -> String {
    let has_errors = |source: &str| tree::parse_cell(source, |parsed| !parsed.errors().is_empty()) == Some(true);
    let source = if has_errors(&cell) { BARE_PIP.replace_all(&cell, "$1!$2").into_owned() } else { cell };
    let mut escapes = Escapes(Vec::new());
    tree::parse_cell(&source, |parsed| escapes.visit_body(parsed.suite()));
    escapes.0.sort_by_key(|(range, _)| range.start());

    let mut translated = String::new();
    let mut copied = 0;
    for (range, call) in escapes.0 {
        // A command may go on over several lines. The call is given as many, inside its brackets.
        let line_ends = "\n".repeat(source[range].matches('\n').count());
        translated += &format!("{}get_ipython().{call}{line_ends})", &source[copied..range.start().into()]);
        copied = range.end().into();
    }
    translated + &source[copied..]
}

/// Each shell line and magic, with the call that replaces it, up to the call's closing bracket.
struct Escapes(Vec<(TextRange, String)>);

impl Escapes {
    fn add(&mut self, range: TextRange, kind: IpyEscapeKind, command: &str) {
        let magic = |name: &str, line: &str| format!("run_line_magic({}, {}", json!(name), json!(line.trim()));
        let call = match kind {
            IpyEscapeKind::Shell => format!("system({}", json!(command)),
            IpyEscapeKind::ShCap => format!("getoutput({}", json!(command)),
            IpyEscapeKind::Help => magic("pinfo", command),
            IpyEscapeKind::Help2 => magic("pinfo2", command),
            IpyEscapeKind::Magic => {
                let (name, line) = command.trim().split_once(char::is_whitespace).unwrap_or((command.trim(), ""));
                magic(name, line)
            }
            // Python reports these as the syntax errors that they most likely are.
            _ => return,
        };
        self.0.push((range, call));
    }
}

impl Visitor<'_> for Escapes {
    fn visit_stmt(&mut self, statement: &Stmt) {
        match statement {
            Stmt::IpyEscapeCommand(escape) => self.add(escape.range, escape.kind, &escape.value),
            _ => visitor::walk_stmt(self, statement),
        }
    }

    fn visit_expr(&mut self, expression: &Expr) {
        match expression {
            // `lines = !ls` keeps the command's output.
            Expr::IpyEscapeCommand(escape) if escape.kind == IpyEscapeKind::Shell => {
                self.add(escape.range, IpyEscapeKind::ShCap, &escape.value);
            }
            Expr::IpyEscapeCommand(escape) => self.add(escape.range, escape.kind, &escape.value),
            _ => visitor::walk_expr(self, expression),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_python_is_never_translated() {
        for code in ["x = (5\n% 2)", "x = (1\n!= 2)", "'''\n!ls\n%%\npip install a\n'''", "# why?", "x = '=%s'"] {
            assert_eq!(translate_cells(code), [], "{code}");
        }
    }

    #[test]
    fn each_line_keeps_its_number_and_a_command_stays_text() {
        for (code, python) in [
            ("if x:\r\n  !echo \"it's\"\r\ny", "if x:\r\n  @.system(\"echo \\\"it's\\\"\")\r\ny"),
            ("!a \\\n b\nc", "@.system(\"a  b\"\n)\nc"),
            ("a = !ls\nb = %pwd", "a = @.getoutput(\"ls\")\nb = @.run_line_magic(\"pwd\", \"\")"),
            ("pip install six\n'''\n%cd a\n'''", "@.system(\"pip install six\")\n'''\n%cd a\n'''"),
            ("len?", "@.run_line_magic(\"pinfo\", \"len\")"),
            ("# a\n%%time\n%cd b c\n1", "# a\n@.time_cell()\n@.run_line_magic(\"cd\", \"b c\")\n1"),
            ("%%writefile -a b\n!c\n\"", "@.run_cell_magic(\"writefile\", \"-a b\", \"!c\\n\\\"\\n\")"),
        ] {
            assert_eq!(translate_cells(code), [Cell { lines_before: 0, source: python.replace('@', "get_ipython()") }]);
        }
    }

    #[test]
    fn a_separator_begins_a_cell() {
        let cells = translate_cells("a\nb\n%%\n  c\n%%\n");
        let parts: Vec<_> = cells.iter().map(|cell| (cell.lines_before, &*cell.source)).collect();
        assert_eq!(parts, [(0, "a\nb\n"), (3, "c\n"), (5, "")]);
    }
}
