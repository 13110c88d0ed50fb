//! Helpers shared by the readers of the different kinds of file.

use std::path::Path;

use crate::model::Problem;
use crate::text;

/// A problem, preceded by the file and line where it was found.
pub type Located = (String, Problem);

pub fn read(path: &Path) -> Result<String, Problem> {
    Ok(text::with_plain_line_ends(&text::read_file(path)?))
}
