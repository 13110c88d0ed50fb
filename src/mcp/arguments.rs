//! Reads a tool's arguments as clients and models really send them.

use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{HINT_SEPARATOR, Problem};

pub fn read<T: DeserializeOwned>(mut arguments: JsonObject, schema: &JsonObject) -> Result<T, Problem> {
    tidy(&mut arguments, schema, is_blank);
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let fault = error.to_string();
        let (cause, hint) = fault.rsplit_once(HINT_SEPARATOR).unwrap_or((&fault, "Call it again, as its schema says."));
        Problem::invalid(format!("the arguments are wrong: {cause}"), hint)
    })
}

/// A snippet's own parameter may well be 0 or an empty string, so only null stands for an unused one.
pub fn tidy_parameters(parameters: &mut JsonObject, schema: &JsonObject) {
    tidy(parameters, schema, Value::is_null);
}

/// In strict mode, a model has to give every argument, and fills the unused ones with one of these.
fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_f64() == Some(0.0)
}

/// Parses what was sent as JSON text in place of another type, and removes the optional arguments that are unused.
fn tidy(arguments: &mut JsonObject, schema: &JsonObject, is_unused: fn(&Value) -> bool) {
    let is_required = |name: &str| {
        schema.get("required").and_then(Value::as_array).is_some_and(|names| names.iter().any(|other| other == name))
    };
    arguments.retain(|name, value| {
        let Some(declared) = schema.get("properties").and_then(|fields| fields.get(name)) else { return true };
        let kind = declared["type"].as_str().unwrap_or("string");
        if kind != "string" {
            parse_text(value);
        }
        if kind == "array" && (value.is_object() || value.is_string()) && declared["items"]["type"].is_string() {
            *value = Value::Array(vec![value.take()]);
        }
        if let (Value::Array(items), Some(item_schema)) = (&mut *value, declared["items"].as_object())
            && item_schema.contains_key("type")
        {
            items.retain_mut(|item| tidy_item(item, item_schema));
        }
        is_required(name) || !is_unused(value)
    });
}

/// Returns whether anything is left of the item.
fn tidy_item(item: &mut Value, schema: &JsonObject) -> bool {
    if schema["type"] == "object" {
        parse_text(item);
    }
    let Value::Object(fields) = item else { return !is_blank(item) };
    // An empty `text` is an empty file, unless the input has another source.
    let is_empty_file = fields.iter().all(|(name, value)| (name == "name") != is_blank(value))
        && fields.get("text") == Some(&"".into());
    fields.retain(|name, value| !is_blank(value) || (is_empty_file && name == "text"));
    !fields.is_empty()
}

fn parse_text(value: &mut Value) {
    let Value::String(text) = value else { return };
    match &*text.trim().to_lowercase() {
        "" | "none" | "null" => *value = Value::Null,
        "true" => *value = true.into(),
        "false" => *value = false.into(),
        // An integer beyond 64 bits would silently lose digits.
        _ if crate::template::check_integers(text, "").is_err() => {}
        _ => *value = serde_json::from_str(text).unwrap_or_else(|_| value.take()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> JsonObject {
        let input = json!({"type": "object"});
        let properties = json!({
            "code": {"type": "string"}, "chat": {"type": "string"}, "timeout": {"type": "number"},
            "keep": {"type": "boolean"}, "inputs": {"type": "array", "items": input},
            "paths": {"type": "array", "items": {"type": "string"}}, "rows": {"type": "array", "items": {}},
        });
        json!({"properties": properties, "required": ["code"]}).as_object().unwrap().clone()
    }

    #[test]
    fn unused_arguments_are_absent_and_json_text_is_parsed() {
        for (sent, meant) in [
            (json!({"code": "", "chat": "", "timeout": 0, "keep": null, "inputs": ""}), json!({"code": ""})),
            (
                json!({"code": "[1]", "keep": "False", "timeout": "30"}),
                json!({"code": "[1]", "keep": false, "timeout": 30}),
            ),
            (
                json!({"timeout": "30s", "paths": "a.csv", "other": ""}),
                json!({"timeout": "30s", "paths": ["a.csv"], "other": ""}),
            ),
            (
                json!({"inputs": r#"[{"name": "a", "text": "", "file": "f"}, {"name": ""}]"#}),
                json!({"inputs": [{"name": "a", "file": "f"}]}),
            ),
            (
                json!({"inputs": {"name": "a", "text": "", "file": null}}),
                json!({"inputs": [{"name": "a", "text": ""}]}),
            ),
        ] {
            assert_eq!(read::<Value>(sent.as_object().unwrap().clone(), &schema()).unwrap(), meant);
        }
    }

    #[test]
    fn a_snippets_parameter_keeps_its_zero_and_its_empty_text() {
        let mut parameters =
            json!({"chat": "", "timeout": 0, "keep": null, "rows": "[0, \"\"]"}).as_object().unwrap().clone();
        tidy_parameters(&mut parameters, &schema());
        assert_eq!(Value::from(parameters), json!({"chat": "", "timeout": 0, "rows": [0, ""]}));
    }
}
