//! What a run showed besides its printed text: its displays and its uncaught exception.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::RelativePath;

/// Something that the code displayed, as a notebook would show it below a cell.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Displayed {
    Text {
        text: String,
    },
    Html {
        /// It is the code's own, so never put it into a page as it is.
        html: String,
        text: String,
    },
    Table {
        /// The first 50, after those of the index, unless the index only numbers the rows.
        columns: Vec<String>,
        /// The first 100.
        rows: Vec<Vec<Value>>,
        /// Of the whole table.
        row_count: u64,
        text: String,
    },
    Image {
        /// One of the run's outputs.
        path: RelativePath,
    },
    /// In a live session, each display is of this type.
    Formats {
        /// The content by media type. It is the code's own, so never put it into a page as it is.
        formats: Map<String, Value>,
        /// The output that holds its PNG or JPEG form, if it has one.
        #[serde(default)]
        path: Option<RelativePath>,
        /// Whether it is the value of the cell's last line.
        is_value: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exception {
    /// The name of its class, such as `KeyError`.
    #[serde(rename = "type")]
    pub kind: String,
    pub message: String,
    pub traceback: String,
}
