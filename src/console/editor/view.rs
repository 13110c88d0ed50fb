//! Builds the values from which the editor's template renders each field.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::draft;
use super::sheet::Sheet;
use crate::console::fields::{self, Field};
use crate::console::lists::names;
use crate::console::visit::{Visit, all_pages};
use crate::console::widgets::{AS_FILE, Widget, parameter_rows};
use crate::model::{EventName, Kind, Problem};

pub async fn groups(visit: &Visit, sheet: &Sheet) -> Result<Vec<Value>, Problem> {
    let blank = draft::filled(sheet.kind, &Value::Null);
    let mut groups = Vec::new();
    for group in fields::groups(sheet.kind) {
        let is_used = |Field { path, widget, .. }: &Field| {
            sheet.errors.by_path.contains_key(path)
                || widget.read(path, &sheet.form).ok() != widget.read(path, &blank).ok()
        };
        let is_open = group.fields.iter().any(is_used);
        let mut drawn = Vec::new();
        for field in &group.fields {
            drawn.push(draw(visit, sheet, field).await?);
        }
        groups
            .push(json!({"title": group.title, "is_optional": group.is_optional, "is_open": is_open, "fields": drawn}));
    }
    Ok(groups)
}

async fn draw(visit: &Visit, sheet: &Sheet, &Field { path, label, widget, help }: &Field) -> Result<Value, Problem> {
    let typed = sheet.form.get(path);
    let mut chosen = sheet.form.all(path);
    // Selects the empty option for a key that the definition omits. Otherwise the browser would select the first one.
    chosen.extend((chosen.is_empty() && sheet.stored.is_some()).then_some(""));
    let option =
        |value: &str, label: &str| json!({"value": value, "label": label, "is_chosen": chosen.contains(&value)});
    // A selected name stays among the options even if it no longer exists. Otherwise saving would silently drop it.
    let with_chosen = |known: Vec<String>| -> BTreeSet<String> {
        let listed = chosen.iter().map(|name| name.trim_start_matches(AS_FILE).to_owned());
        known.into_iter().chain(listed).filter(|name| !name.is_empty()).collect()
    };
    let (control, more) = match widget {
        Widget::Line | Widget::Words => ("line", Value::Null),
        Widget::Whole | Widget::Bytes | Widget::Seconds => ("short", Value::Null),
        Widget::Text | Widget::Lines | Widget::Hosts | Widget::Yaml | Widget::Texts => {
            ("area", json!({"rows": typed.lines().count().clamp(2, 12), "is_prose": matches!(widget, Widget::Text)}))
        }
        Widget::Code => ("code", json!({"takes_file": path == "code"})),
        Widget::Flag(_) => ("flag", Value::Null),
        Widget::OneOf(choices) => ("select", choices.iter().map(|(value, label)| option(value, label)).collect()),
        Widget::Stored(kind, none) => {
            let is_itself =
                |name: &String| kind == sheet.kind && name != "default" && sheet.name.as_deref() == Some(name);
            let mut others =
                Vec::from_iter(with_chosen(names(visit, kind).await?).into_iter().filter(|name| !is_itself(name)));
            others.sort_by_key(|name| name != "default");
            let none = (!none.is_empty()).then(|| option("", none));
            ("select", none.into_iter().chain(others.iter().map(|name| option(name, name))).collect())
        }
        Widget::Several(kind) => {
            let known =
                names(visit, kind).await?.into_iter().filter(|name| kind != Kind::Environment || name != "default");
            let options = Value::from_iter(with_chosen(known.collect()).iter().map(|name| option(name, name)));
            ("several", json!({"options": options, "kind": kind.to_string()}))
        }
        Widget::Secrets => {
            let known =
                all_pages(async |paging| visit.service.definitions.secrets.list(&visit.admin, &paging).await).await?;
            let uses = |name: &String| {
                [
                    option("", "Not given"),
                    option(name, "As a variable"),
                    option(&format!("{AS_FILE}{name}"), "As a file"),
                ]
            };
            let all = with_chosen(known.iter().map(|secret| secret.name.to_string()).collect());
            ("secrets", all.iter().map(|name| json!({"name": name, "options": uses(name)})).collect())
        }
        Widget::Parameters => ("parameters", parameters(sheet, &widget.names(path))),
        Widget::Event(kind) => ("event", events(kind, typed)),
    };
    Ok(json!({
        "path": path, "label": label, "help": help, "value": typed, "control": control, "more": more,
        "is_fixed": path == "name" && sheet.name.is_some(), "errors": sheet.errors.by_path.get(path).unwrap_or(&Vec::new()),
    }))
}

/// The rows of the parameter table, followed by a blank row for a new parameter.
fn parameters(sheet: &Sheet, controls: &[String]) -> Value {
    let rows = parameter_rows(controls, &sheet.form).into_iter().chain([["", "string", "", "", ""]]);
    let row = |[name, kind, default, choices, description]: [&str; 5]| {
        let types = ["string", "integer", "number", "boolean", "array", "object", ""].map(|value| {
            json!({"value": value, "label": if value.is_empty() { "any" } else { value }, "is_chosen": value == kind})
        });
        json!({"name": name, "types": types, "default": default, "choices": choices, "description": description})
    };
    rows.map(row).collect()
}

fn events(kind: Kind, typed: &str) -> Value {
    let own: Vec<_> = EventName::ALL.iter().filter(|name| name.kind() == kind).collect();
    let mut channels: Vec<_> = own.iter().map(|name| name.channel()).collect();
    channels.dedup();
    let event = |name: &&EventName| json!({"about": name.describe(), "is_chosen": name.to_string() == typed, "has_subject": name.subject_field().is_some()});
    json!({"channels": channels, "events": own.iter().map(event).collect::<Vec<_>>()})
}
