//! Puts a caller's values into a snippet, so that each arrives unchanged and none can become code.
//!
//! Each placeholder is first replaced by a *marker*, a unique identifier, which makes the snippet ordinary Python. The
//! syntax tree then shows whether each marker is used as a value or is inside a string, and in which kind of string.

mod arguments;
mod literal;
mod placeholders;
mod render;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub use arguments::{bind, check_declaration, check_integers};
pub use placeholders::Template;

use crate::model::{MAX_CODE_BYTES, Problem};
use crate::python::{self, Dialect, Fault};

static ENCODING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\A(?:.*\n)?[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)").expect("valid"));

impl Template<'_> {
    /// Validates a snippet when it is applied. Returns the indexes of the parameters that the code never uses.
    pub fn check(mut self, parameter_count: usize, dialect: Dialect) -> Result<Vec<usize>, Vec<Fault>> {
        if !self.misspelt.is_empty() {
            return Err(std::mem::take(&mut self.misspelt));
        }
        // Python would decode the inserted values in the declared encoding,
        // and in some encodings harmless bytes become a quote.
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
        // Check the size before rendering, because one large value may be inserted many times.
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
