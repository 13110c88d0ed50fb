//! Finds a snippet's placeholders, and replaces each with a marker.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::ParameterName;
use crate::python::Fault;

const MAX_UNDECLARED: usize = 10;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<<[ \t]*([A-Za-z_][A-Za-z0-9_]*)[ \t]*>>|\{\{[ \t]*([A-Za-z_][A-Za-z0-9_]*)[ \t]*\}\}").expect("valid")
});

/// A snippet's code with a marker, such as `_placeholder0_7_`, in the place of each placeholder.
pub struct Template<'a> {
    pub(super) marked: String,
    pub(super) marker_start: String,
    pub(super) placeholders: Vec<Placeholder<'a>>,
    pub(super) misspelt: Vec<Fault>,
    /// A fault for each `<<name>>` or `{{name}}` that does not resemble any declared parameter.
    pub undeclared: Vec<Fault>,
}

pub(super) struct Placeholder<'a> {
    /// The placeholder as it was written in the code.
    pub(super) text: &'a str,
    /// The index of its parameter among the declared ones.
    pub(super) parameter: usize,
    /// The byte offset of its marker in the marked code.
    pub(super) offset: usize,
}

impl<'a> Template<'a> {
    pub fn new(code: &'a str, parameters: &[&ParameterName]) -> Self {
        let starts = (0..).map(|number| format!("_placeholder{number}_"));
        let marker_start = starts.into_iter().find(|start| !code.contains(start)).expect("code is finite");
        let mut marked = String::new();
        let mut placeholders = Vec::new();
        let mut misspelt = Vec::new();
        let mut copied = 0;
        let mut undeclared = Vec::new();
        for found in PLACEHOLDER.captures_iter(code) {
            let range = found.get_match().range();
            let (text, [name]) = found.extract();
            if let Some(parameter) = parameters.iter().position(|declared| ***declared == *name) {
                marked += &code[copied..range.start];
                copied = range.end;
                let offset = marked.len();
                marked += &format!("{marker_start}{}_", placeholders.len());
                placeholders.push(Placeholder { text, parameter, offset });
            } else if let Some(meant) = parameters.iter().find(|declared| is_misspelling(name, declared)) {
                let message = format!("{text} is not a declared parameter; did you mean `{meant}`?");
                misspelt.push(Fault::at(code, (range.start as u32).into(), message));
            } else if !is_a_shift(text) && undeclared.len() < MAX_UNDECLARED {
                undeclared.push(Fault::at(
                    code,
                    (range.start as u32).into(),
                    format!("{text} is not a declared parameter"),
                ));
            }
        }
        Self { undeclared, marked: marked + &code[copied..], marker_start, placeholders, misspelt }
    }

    /// Splits text at its markers. Each piece comes with the number of the placeholder after it,
    /// or `None` for the last.
    pub(super) fn split<'t>(&self, text: &'t [u8]) -> Vec<(&'t [u8], Option<usize>)> {
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some(at) = rest.windows(self.marker_start.len()).position(|part| part == self.marker_start.as_bytes())
        {
            let after = &rest[at + self.marker_start.len()..];
            let digits = after.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let number = str::from_utf8(&after[..digits]).ok().and_then(|digits| digits.parse().ok());
            let Some(number) = number.filter(|&number| number < self.placeholders.len()) else { break };
            pieces.push((&rest[..at], Some(number)));
            rest = after.get(digits + 1..).unwrap_or_default();
        }
        pieces.push((rest, None));
        pieces
    }
}

/// Whether text that looks like a placeholder is probably two shift operators, as in `a << b >> c`.
fn is_a_shift(text: &str) -> bool {
    text.starts_with('<') && text.contains(' ')
}

/// Short names may differ only in case and underscores, because the `b` in `a << b >> c` is one edit from many of them.
fn is_misspelling(written: &str, declared: &str) -> bool {
    let simplify = |name: &str| name.to_lowercase().replace('_', "");
    let (written, declared) = (simplify(written), simplify(declared));
    let allowed_edits = if declared.len() > 8 { 2 } else { usize::from(declared.len() > 3) };
    written.len().abs_diff(declared.len()) <= 2 && strsim::damerau_levenshtein(&written, &declared) <= allowed_edits
}
