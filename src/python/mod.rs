//! Parses Python source to check its syntax and to find its imports.

mod margin;
mod notebook;
mod tree;

use std::collections::HashSet;

use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{ExceptHandler, Expr, ModModule, Parameters, PythonVersion, Stmt, StmtFor, StmtWith};
use ruff_python_parser::{Mode, Parsed};
use ruff_text_size::{Ranged, TextSize};

pub use margin::{without_fence, without_margin};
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

/// Returns the dotted names of the modules that code imports, at any depth. It also works on code with syntax errors.
pub fn imports(source: &str) -> Vec<String> {
    Imports::default().of(source)
}

/// Like `imports`, but without those for which the code is prepared to get an ImportError.
pub fn required_imports(source: &str) -> Vec<String> {
    Imports { skips_try: true, ..Imports::default() }.of(source)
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

pub fn is_keyword(word: &str) -> bool {
    const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
        finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";
    KEYWORDS.split(' ').any(|keyword| keyword == word)
}

pub fn is_standard_library(module: &str) -> bool {
    ruff_python_stdlib::sys::is_known_standard_library(11, module)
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
