//! Reads a Python script or a notebook from the user's machine.

use std::path::Path;
use std::sync::LazyLock;

use encoding_rs::Encoding;
use regex::bytes::Regex;
use serde::Deserialize;

use crate::model::Problem;
use crate::python::CELL_SEPARATOR;
use crate::text;

/// Python's declaration of an encoding: a comment on the first line, or on the second after another comment.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\A(?:[ \t]*(?:#.*)?\r?\n)??[ \t]*#.*?coding[:=][ \t]*([-\w.]+)").expect("valid")
});

pub fn read(path: &Path) -> Result<String, Problem> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb")) {
        // A notebook's saved charts may take far more than the limit for code.
        let label = path.display().to_string();
        let bytes = std::fs::read(path).map_err(|error| text::unreadable(&label, &error))?;
        return code_of_notebook(&text::decode(&bytes, encoding_rs::UTF_8, &label)?).map_err(|error| {
            Problem::invalid(format!("{label} is not a notebook: {error}"), "Save it again with Jupyter 4 or later.")
        });
    }
    let (bytes, label) = text::read_bytes_of_file_or_stdin(path)?;
    let code = decode(&bytes, &label)?;
    Ok(code_of_notebook(&code).unwrap_or(code))
}

#[derive(Deserialize)]
struct Notebook {
    #[serde(rename = "nbformat")]
    _format: u8,
    cells: Vec<NotebookCell>,
}

#[derive(Deserialize)]
struct NotebookCell {
    cell_type: String,
    source: Source,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Source {
    Text(String),
    Lines(Vec<String>),
}

fn code_of_notebook(json: &str) -> serde_json::Result<String> {
    let Notebook { cells, .. } = serde_json::from_str(json)?;
    let code_cells = cells.into_iter().filter(|cell| cell.cell_type == "code").map(|cell| match cell.source {
        Source::Text(text) => text,
        Source::Lines(lines) => lines.concat(),
    });
    let sources: Vec<_> = code_cells.filter(|source| !source.trim().is_empty()).collect();
    Ok(sources.join(&format!("\n{CELL_SEPARATOR}\n")))
}

/// The service takes only UTF-8, so a script that declares another encoding is converted, along with its declaration.
fn decode(bytes: &[u8], label: &str) -> Result<String, Problem> {
    let declared = DECLARATION.captures(bytes).and_then(|found| found.get(1));
    let Some((name, encoding)) = declared.and_then(|name| Some((name, encoding_named(name.as_bytes())?))) else {
        return text::decode(bytes, encoding_rs::UTF_8, label);
    };
    text::decode(&[&bytes[..name.start()], b"utf-8", &bytes[name.end()..]].concat(), encoding, label)
}

/// Python also accepts spellings such as `latin-1` and `euc_jp`.
fn encoding_named(name: &[u8]) -> Option<&'static Encoding> {
    let name = String::from_utf8_lossy(name).replace('_', "-");
    let found = [&name, &name.replace('-', "")].into_iter().find_map(|name| Encoding::for_label(name.as_bytes()));
    found.filter(|encoding| encoding.is_ascii_compatible())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_read_in_the_encoding_that_it_declares() {
        for (bytes, text) in [
            (&b"# coding: cp1252\n'\x80'"[..], "# coding: utf-8\n'€'"),
            (
                b"#!/bin/python\r\n# -*- coding: latin-1 -*-\r\n'\xe9'",
                "#!/bin/python\r\n# -*- coding: utf-8 -*-\r\n'é'",
            ),
            (b"# vim: fileencoding=shift_jis\n'\x82\xa0'", "# vim: fileencoding=utf-8\n'あ'"),
        ] {
            assert_eq!(decode(bytes, "a.py").unwrap(), text);
        }
    }

    #[test]
    fn only_a_comment_at_the_top_declares_an_encoding() {
        for text in ["x = 'é'\n# coding: cp1252", "#\n#\n# coding: cp1252\n'é'", "s = '# coding: cp1252 é'"] {
            assert_eq!(decode(text.as_bytes(), "a.py").unwrap(), text);
        }
    }
}
