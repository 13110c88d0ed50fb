//! From a snippet and its arguments to the code that runs.

use serde_json::{Map, Value};

use crate::model::{Arguments, Mode, Problem, Snippet};
use crate::template::{self, Template};

pub struct RenderedCode {
    pub code: String,
    /// The values that were rendered into the code, defaults included.
    pub parameters: Map<String, Value>,
}

pub fn render(snippet: &Snippet, arguments: Arguments) -> Result<RenderedCode, Problem> {
    let code = snippet.code.as_deref().unwrap_or_default();
    if snippet.mode == Mode::Guide {
        return Ok(RenderedCode { code: code.to_owned(), parameters: Map::new() });
    }
    let values = template::bind(snippet, arguments)?;
    let code = Template::new(code, &snippet.parameters.keys().collect::<Vec<_>>()).render(&values)?;
    Ok(RenderedCode { code, parameters: snippet.parameters.keys().map(ToString::to_string).zip(values).collect() })
}
