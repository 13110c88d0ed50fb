//! The common response types, and their descriptions in the OpenAPI document.

use axum::Json;
use schemars::JsonSchema;

use super::openapi::{self, Describe, Operation};
use crate::model::Problem;
pub use crate::web::Download;

pub const JSON: &str = "application/json";
pub const BYTES: &str = "application/octet-stream";

pub type Answer<T> = Result<Json<T>, Problem>;

impl<T: JsonSchema> Describe for Json<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.schema::<T>();
        operation.answer("200", "Done.", JSON, schema);
    }
}

impl Describe for Download {
    fn describe(operation: &mut Operation) {
        operation.answer("200", "The bytes.", "*/*", openapi::bytes());
    }
}
