//! Puts a caller's values into a snippet, so that each arrives unchanged and none can become code.
//!
//! Each placeholder is first swapped for a name, which makes the snippet ordinary Python. The tree then says
//! where that name stands: as a value, or in which kind of string.

mod arguments;
mod literal;
mod render;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub use arguments::{bind, check_declaration, check_integers};

use crate::model::{MAX_CODE_BYTES, ParameterName, Problem};
use crate::python::{self, Dialect, Fault};

const MAX_UNDECLARED: usize = 10;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<<[ \t]*([A-Za-z_][A-Za-z0-9_]*)[ \t]*>>|\{\{[ \t]*([A-Za-z_][A-Za-z0-9_]*)[ \t]*\}\}").expect("valid")
});
static ENCODING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\A(?:.*\n)?[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)").expect("valid"));

/// A snippet's code with a marker, such as `_placeholder0_7_`, in the place of each placeholder.
pub struct Template<'a> {
    marked: String,
    marker_start: String,
    placeholders: Vec<Placeholder<'a>>,
    misspelt: Vec<Fault>,
    /// Each `<<name>>` or `{{name}}` that is like no declared parameter.
    pub undeclared: Vec<Fault>,
}

struct Placeholder<'a> {
    /// As it was written.
    text: &'a str,
    /// Its place among the declared parameters.
    parameter: usize,
    /// Of its marker.
    offset: usize,
}

impl<'a> Template<'a> {
    pub fn new(code: &'a str, parameters: &[&ParameterName]) -> Self {
        let starts = (0..).map(|number| format!("_placeholder{number}_"));
        let marker_start = starts.into_iter().find(|start| !code.contains(start)).expect("code is finite");
        let (mut marked, mut placeholders, mut misspelt, mut copied) = (String::new(), Vec::new(), Vec::new(), 0);
        let mut undeclared = Vec::new();
        for found in PLACEHOLDER.captures_iter(code) {
            let (range, (text, [name])) = (found.get_match().range(), found.extract());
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

    /// For `apply`. Returns the places of the parameters that the code never uses.
    pub fn check(mut self, parameter_count: usize, dialect: Dialect) -> Result<Vec<usize>, Vec<Fault>> {
        if !self.misspelt.is_empty() {
            return Err(std::mem::take(&mut self.misspelt));
        }
        // Python would read the values' bytes in that encoding, and some encodings can spell a quote.
        if let Some(found) = ENCODING.captures(&self.marked)
            && !matches!(&*found[1].to_lowercase(), "utf-8" | "utf8" | "utf_8")
        {
            let message = format!("stored code is UTF-8, so remove the comment that says {}", &found[1]);
            return Err(vec![Fault::at(&self.marked, (found.get_match().end() as u32).into(), message)]);
        }
        let (_, used) = render::render(&self, &vec![Value::Null; parameter_count], dialect).map_err(|fault| {
            // An undeclared placeholder is the likelier cause of a syntax error on its line.
            vec![self.undeclared.drain(..).find(|undeclared| undeclared.line == fault.line).unwrap_or(fault)]
        })?;
        Ok((0..parameter_count).filter(|parameter| !used.contains(parameter)).collect())
    }

    /// The values are in the order of the declared parameters.
    pub fn render(&self, values: &[Value]) -> Result<String, Problem> {
        // Before anything is made: one large value may be used many times.
        let sizes: Vec<_> = values.iter().map(|value| value.to_string().len()).collect();
        if self.placeholders.iter().map(|placeholder| sizes[placeholder.parameter]).sum::<usize>() > MAX_CODE_BYTES {
            return Err(crate::text::too_long("the snippet with its parameters"));
        }
        let rendered = render::render(self, values, Dialect::ANY)
            .and_then(|(code, _)| python::with_tree(&code, Dialect::ANY, |_| ()).map(|()| code));
        rendered.map_err(|Fault { line, message }| {
            let hint = "Assign the placeholder to a variable first, and use that variable on this line.";
            Problem::invalid(format!("line {line} of the snippet cannot take these parameters: {message}"), hint)
        })
    }

    /// Splits text at its markers, into what comes before each, and the number of its placeholder.
    fn split<'t>(&self, text: &'t [u8]) -> Vec<(&'t [u8], Option<usize>)> {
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

/// As in `a << b >> c`.
fn is_a_shift(text: &str) -> bool {
    text.starts_with('<') && text.contains(' ')
}

/// Short names are left alone, since `a << b >> c` is one edit from any of them.
fn is_misspelling(written: &str, declared: &str) -> bool {
    let simplify = |name: &str| name.to_lowercase().replace('_', "");
    let (written, declared) = (simplify(written), simplify(declared));
    let allowed_edits = if declared.len() > 8 { 2 } else { usize::from(declared.len() > 3) };
    written.len().abs_diff(declared.len()) <= 2 && strsim::damerau_levenshtein(&written, &declared) <= allowed_edits
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template(code: &str) -> Template<'_> {
        Template::new(code, &[&"value".parse().unwrap()])
    }

    #[test]
    fn rendered_code_reads_as_if_it_had_been_written_so() {
        for (code, value, expected) in [
            ("f(<<value>>, {{ value }})", json!("it's"), r#"f("it's", "it's")"#),
            ("<<value>> ** 2", json!(-2), "(-2) ** 2"),
            ("x = <<value>>", json!({"a": [true, null, 1.5]}), r#"x = {"a": [True, None, 1.5]}"#),
            (r"r'C:\<<value>>.csv'", json!("new"), r"'C:\\new.csv'"),
            ("f'{a}/<<value>>'", json!("{b}"), "f'{a}/{{b}}'"),
            (r#"f"{row['<<value>>']}""#, json!("é"), r#"f"{row[('é')]}""#),
            ("'''a\n<<value>>''' # <<value>>", json!("b\nc"), "'''a\nb\\nc''' # <<value>>"),
            ("f'{{\"n\": {n}}}', a << b >> c, '<<other>>'", json!(1), "f'{{\"n\": {n}}}', a << b >> c, '<<other>>'"),
        ] {
            assert_eq!(template(code).render(&[value]).unwrap(), expected);
        }
    }

    #[test]
    fn a_placeholder_stands_only_where_a_value_or_text_can() {
        for code in [
            "a.<<value>>",
            "<<value>> = 1",
            "import <<value>>",
            "def <<value>>(): pass",
            "f(<<value>>=1)",
            "a_<<value>>",
        ] {
            let faults = template(&format!("pass\n{code}")).check(1, Dialect::ANY).unwrap_err();
            assert!(faults[0].line == 2 && faults[0].message.contains("<<value>>"), "{code}: {faults:?}");
        }
        assert!(template("# coding: utf-7\n'<<value>>'").check(1, Dialect::ANY).is_err());
        assert_eq!(template("pass # <<value>>").check(1, Dialect::ANY), Ok(vec![0]));
    }
}
