//! Finds the imports of Python source.

use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::{ExceptHandler, Expr, Stmt};
use ruff_text_size::Ranged;

use super::tree;

/// Returns the dotted names of the modules that code imports, at any depth. It also works on code with syntax errors.
pub fn imports(source: &str) -> Vec<String> {
    Imports::default().of(source)
}

/// Like `imports`, but without those for which the code is prepared to get an ImportError.
pub fn required_imports(source: &str) -> Vec<String> {
    Imports { skips_try: true, ..Imports::default() }.of(source)
}

/// The imports that code begins with, in order. They end at the first statement that could change what an import does.
pub fn leading_imports(source: &str) -> Vec<String> {
    let mut found = Imports::default();
    tree::parse_cell(source, |parsed| {
        for statement in parsed.suite().iter().take_while(|statement| is_preamble(statement, source)) {
            found.visit_stmt(statement);
        }
    });
    found.modules
}

fn is_preamble(statement: &Stmt, source: &str) -> bool {
    match statement {
        Stmt::Import(_) => true,
        Stmt::ImportFrom(import) => import.level == 0,
        Stmt::Assign(assignment) => {
            assignment.value.is_literal_expr() && assignment.targets.iter().all(Expr::is_name_expr)
        }
        // Agg is the backend in any case.
        Stmt::Expr(line) => {
            let text = source[line.range()].replace('\'', "\"");
            line.value.is_literal_expr() || text.eq_ignore_ascii_case(r#"matplotlib.use("Agg")"#)
        }
        Stmt::IpyEscapeCommand(line) => ["matplotlib", "pip install"].iter().any(|start| line.value.starts_with(start)),
        _ => false,
    }
}

/// The imports at the top level of some code, which do not depend on any condition or function call.
#[derive(Default)]
pub struct TopLevelImports {
    /// The dotted names of the imported modules. `from a import b` gives `a.b`.
    modules: Vec<String>,
    /// The top-level packages that the code binds to a name, through which it could access their submodules.
    bound_packages: Vec<String>,
}

impl TopLevelImports {
    pub fn add(&mut self, source: &str) {
        tree::parse_cell(source, |parsed| {
            for statement in parsed.suite().iter().filter(|found| found.is_import_stmt() || found.is_import_from_stmt())
            {
                let mut found = Imports::default();
                found.visit_stmt(statement);
                self.modules.extend(found.modules);
                let aliases = statement.as_import_stmt().into_iter().flat_map(|import| &import.names);
                let binding = aliases.filter(|alias| alias.asname.is_none() || !alias.name.contains('.'));
                self.bound_packages.extend(binding.map(|alias| package_of(&alias.name).to_owned()));
            }
        });
    }

    /// Whether the code imports this module, or something in it.
    pub fn imports(&self, module: &str) -> bool {
        let is_within = |rest: &str| rest.is_empty() || rest.starts_with('.');
        self.modules.iter().any(|imported| imported.strip_prefix(module).is_some_and(is_within))
    }

    /// Whether the code would notice no difference if the module had been imported before it began.
    pub fn allow_preloading(&self, module: &str) -> bool {
        // After `import plotly`, a preloaded `plotly.express` would be accessible, although in plain Python it is not.
        let package = package_of(module);
        self.imports(module) || (self.imports(package) && !self.bound_packages.iter().any(|bound| bound == package))
    }
}

/// The first part of a dotted name.
pub fn package_of(module: &str) -> &str {
    module.split('.').next().unwrap_or(module)
}

#[derive(Default)]
struct Imports {
    modules: Vec<String>,
    skips_try: bool,
}

impl Imports {
    fn of(mut self, source: &str) -> Vec<String> {
        tree::parse_cell(source, |parsed| self.visit_body(parsed.suite()));
        self.modules
    }
}

impl<'a> StatementVisitor<'a> for Imports {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::Import(import) => self.modules.extend(import.names.iter().map(|alias| alias.name.to_string())),
            Stmt::ImportFrom(import) if import.level == 0 => {
                let module = import.module.as_deref().unwrap_or_default();
                self.modules.extend(import.names.iter().map(|alias| format!("{module}.{}", alias.name)));
            }
            Stmt::Try(attempt) if self.skips_try && attempt.handlers.iter().any(catches_import_errors) => {}
            _ => walk_stmt(self, statement),
        }
    }
}

fn catches_import_errors(ExceptHandler::ExceptHandler(handler): &ExceptHandler) -> bool {
    let names_one = |kind: &Expr| {
        kind.as_name_expr().is_some_and(|name| ["ImportError", "ModuleNotFoundError"].contains(&&*name.id))
    };
    handler
        .type_
        .as_deref()
        .is_none_or(|kind| kind.as_tuple_expr().map_or_else(|| names_one(kind), |kinds| kinds.iter().any(names_one)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_imports_count() {
        let code = "# import torch\ntext = 'import cv2'\nimport a.b as c, d\nfrom . import e\ndef f():\n  from g import h\nbroken(";
        assert_eq!(imports(code), ["a.b", "d", "g.h"]);
    }

    #[test]
    fn an_import_is_required_unless_its_failure_is_expected() {
        let code = "!pip list\nimport a\ntry: import b\nexcept (OSError, ImportError): import c\ntry: import d\nexcept OSError: 0";
        assert_eq!(required_imports(code), ["a", "d"]);
    }

    #[test]
    fn a_module_is_preloaded_only_where_the_code_cannot_tell() {
        let allows = |code: &str| {
            let mut imports = TopLevelImports::default();
            imports.add(code);
            imports.allow_preloading("plotly.express")
        };
        for code in ["import plotly.express", "from plotly import express", "import plotly.io as io"] {
            assert!(allows(code), "{code}");
        }
        for code in
            ["import plotly", "import plotly as p", "import plotly.io", "# plotly", "if 0: import plotly.express"]
        {
            assert!(!allows(code), "{code}");
        }
    }

    #[test]
    fn the_leading_imports_end_where_code_could_affect_them() {
        let preamble = "'Title'\n%matplotlib inline\nimport a\nN = 3\nmatplotlib.use('Agg')\nfrom b import c\n";
        for stop in ["os.environ['A'] = 'b'", "f()", "try: import x\nexcept: 0", "%cd x", "from . import x"] {
            assert_eq!(leading_imports(&format!("{preamble}{stop}\nimport d")), ["a", "b.c"], "{stop}");
        }
    }
}
