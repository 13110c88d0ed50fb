//! What a language model is shown: a run as text, and snippets as tools.
//!
//! MCP uses this module directly. The HTTP API serves the same to the Python client and any other.

mod report;
mod tools;

pub use report::{LISTED_OUTPUTS, Report, report, shorten, without_overwritten_text};
pub use tools::{BUILT_IN_TOOLS, CHOOSE_ENVIRONMENT, GET_OUTPUT, SnippetTool, UPLOAD_FILE, snippet_tools};
