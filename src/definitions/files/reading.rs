//! What the readers of the different kinds of file share.

use std::path::Path;

use crate::model::Problem;
use crate::text;

/// The file and line that a problem is about, and the problem.
pub type Located = (String, Problem);

pub fn read(path: &Path) -> Result<String, Problem> {
    Ok(text::with_plain_line_ends(&text::read_file(path)?))
}
