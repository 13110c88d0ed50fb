//! What all tools share: the client that they call, and how their arguments are described and read.

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::folders::Folders;
use crate::client::Client;
use crate::model::{HINT_SEPARATOR, Name, Problem};

#[derive(Clone)]
pub struct Server {
    pub client: Client,
    pub folders: Folders,
    /// The chat for runs that name none. MCP over HTTP is stateless, so there each request gets a new one.
    pub chat: Name,
}

impl Server {
    /// The JSON Schema of a tool's arguments, simplified and without references so that every model accepts it. The
    /// `host_` fields are left out if no folder is shared.
    pub fn schema<T: JsonSchema>(&self) -> JsonObject {
        fn simplify(schema: &mut schemars::Schema) {
            if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
                schema.insert("type".to_owned(), kind);
            }
            for key in ["$schema", "title", "default", "format", "pattern"] {
                schema.remove(key);
            }
        }
        let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        let settings = settings.with_transform(schemars::transform::RecursiveTransform(simplify));
        let mut schema = std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object());
        if let Some(Value::Object(fields)) = schema.get_mut("properties") {
            fields.retain(|name, _| !name.starts_with("host_") || !self.folders.is_empty());
            for (_, field) in fields.iter_mut().filter(|(name, _)| name.starts_with("host_")) {
                field["description"] =
                    format!("{} {}", field["description"].as_str().unwrap_or_default(), self.folders).into();
            }
        }
        schema
    }
}

pub fn read<T: DeserializeOwned>(arguments: JsonObject) -> Result<T, Problem> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let fault = error.to_string();
        let (cause, hint) = fault.rsplit_once(HINT_SEPARATOR).unwrap_or((&fault, "Call it again, as its schema says."));
        Problem::invalid(format!("the arguments are wrong: {cause}"), hint)
    })
}
