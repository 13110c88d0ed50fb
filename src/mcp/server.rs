//! What all tools share: the client that they call, and how their arguments are described and read.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::arguments;
use super::folders::Folders;
use crate::client::Client;
use crate::model::{Duration, Name, Problem};

#[derive(Clone)]
pub struct Server {
    pub client: Client,
    pub folders: Folders,
    /// The chat for runs that name none. MCP over HTTP is stateless, so there each request gets a new one.
    pub chat: Name,
    /// Whether runs in that chat keep their state unless they say otherwise.
    pub keeps_state: bool,
    /// That chat, and those of its sessions in other environments, once they have had a session.
    pub own_sessions: Arc<Mutex<BTreeSet<Name>>>,
    /// A call whose run takes longer is answered with the output so far.
    pub answer_within: Duration,
    /// The address at which the user reaches the service, if it is known.
    pub origin: Option<String>,
}

impl Server {
    pub fn new(client: Client, answer_within: Duration, origin: Option<String>) -> Self {
        let chat = Name::generate();
        Self {
            client,
            folders: Folders::default(),
            chat,
            keeps_state: false,
            own_sessions: Arc::default(),
            answer_within,
            origin,
        }
    }

    pub fn read<T: JsonSchema + DeserializeOwned>(&self, arguments: JsonObject) -> Result<T, Problem> {
        arguments::read(arguments, &whole_schema::<T>())
    }

    /// The JSON Schema of a tool's arguments. The `host_` fields are left out if no folder is shared.
    pub fn schema<T: JsonSchema>(&self) -> JsonObject {
        let mut schema = whole_schema::<T>();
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

/// Simplified and without references, so that every model accepts it.
fn whole_schema<T: JsonSchema>() -> JsonObject {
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
    std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object())
}
