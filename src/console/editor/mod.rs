//! Creating, editing, exporting and deleting a definition of any kind.

mod draft;
mod sheet;
mod view;

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde_json::{Value, json};

use super::form::Form;
use super::lists::KINDS;
use super::panels;
use super::visit::{Routes, Shown, Visit};
use crate::management::Saving;
use crate::model::{Code, Definition, Kind, Name, Problem};
use sheet::Sheet;

pub fn routes() -> Routes {
    KINDS.into_iter().fold(Routes::new(), |routes, kind| {
        let new = get(move |visit| open(visit, kind, false)).post(move |visit, form| save(visit, kind, false, form));
        let stored = get(move |visit| open(visit, kind, true)).post(move |visit, form| save(visit, kind, true, form));
        let path = format!("/w/{{workspace}}/{kind}s/{{name}}");
        routes
            .route(&format!("/w/{{workspace}}/new/{kind}s"), new)
            .route(&path, stored)
            .route(&format!("{path}/yaml"), get(move |visit| export(visit, kind)))
            .route(&format!("{path}/delete"), post(move |visit, _: Form| delete(visit, kind)))
    })
}

impl Sheet {
    async fn show(self, visit: &Visit, status: StatusCode) -> Shown {
        let kind = self.kind;
        let name = self.name.as_deref();
        let panel = match &self.name {
            Some(name) if self.stored.is_some() || is_built_in(kind, name) => {
                panels::of(visit, kind, name, self.stored.as_ref()).await?
            }
            _ => String::new(),
        };
        let values = json!({
            "kind": kind.to_string(), "name": name, "is_stored": self.stored.is_some(), "revision": self.form.get("revision"),
            "is_built_in": self.name.as_ref().is_some_and(|name| is_built_in(kind, name)),
            "groups": view::groups(visit, &self).await?, "panel": panel, "problems": self.errors.general,
            "has_errors": !self.errors.by_path.is_empty(),
            "conflict": self.is_overtaken.then(|| json!({"theirs": self.stored.as_ref().map(yaml)})),
        });
        Ok((status, visit.page("editor", &name.map_or_else(|| format!("New {kind}"), str::to_owned), values).await)
            .into_response())
    }
}

fn is_built_in(kind: Kind, name: &Name) -> bool {
    kind == Kind::Environment && name.is_default()
}

fn yaml(definition: &Definition) -> String {
    serde_yaml::to_string(definition).expect("definitions are plain data")
}

async fn open(visit: Visit, kind: Kind, is_named: bool) -> Shown {
    let sheet = Sheet::of(&visit, kind, is_named).await?;
    if let (Some(name), None) = (&sheet.name, &sheet.stored)
        && !is_built_in(kind, name)
    {
        return Err(
            Problem::new(Code::NotFound, format!("there is no {kind} `{name}`"), "It may have been deleted.").into()
        );
    }
    sheet.show(&visit, StatusCode::OK).await
}

async fn save(visit: Visit, kind: Kind, is_named: bool, form: Form) -> Shown {
    let mut sheet = Sheet { form, ..Sheet::of(&visit, kind, is_named).await? };
    if let Some(name) = &sheet.name {
        sheet.form.set("name", name.to_string());
    }
    let stored = sheet.stored.as_ref().map_or(Value::Null, |stored| json!(stored));
    let Some(definition) = draft::read(kind, &stored, &mut sheet.form, &mut sheet.errors) else {
        return sheet.show(&visit, StatusCode::UNPROCESSABLE_ENTITY).await;
    };
    let name = definition.key().1;
    let seen = Some(sheet.form.get("revision")).filter(|revision| !revision.is_empty());
    match visit.service.changes.save(&visit.admin, definition, seen).await {
        Ok(Saving::Done) => return visit.go_to(format_args!("{kind}s/{name}?done=saved")),
        Ok(Saving::Overtaken(now)) if is_named => {
            sheet.form.set("revision", (*now).as_ref().map(Definition::revision).unwrap_or_default());
            return Sheet { stored: *now, is_overtaken: true, ..sheet }.show(&visit, StatusCode::CONFLICT).await;
        }
        Ok(Saving::Overtaken(_)) => {
            sheet.errors.add(
                kind,
                "name",
                Problem::invalid(format!("the {kind} `{name}` exists already"), "Choose another name."),
            );
        }
        Ok(Saving::Refused(mistakes)) => sheet.errors.take(kind, mistakes),
        Err(problem) => sheet.errors.general.push(problem),
    }
    sheet.show(&visit, StatusCode::UNPROCESSABLE_ENTITY).await
}

async fn export(visit: Visit, kind: Kind) -> Shown {
    let name: Name = visit.named("name")?;
    let text = yaml(&visit.service.definitions.get(&visit.admin, kind, &name).await?);
    let saved_as = format!("attachment; filename=\"{name}.yaml\"");
    Ok(([(header::CONTENT_TYPE, "application/yaml"), (header::CONTENT_DISPOSITION, &*saved_as)], text).into_response())
}

async fn delete(visit: Visit, kind: Kind) -> Shown {
    visit.service.changes.delete_definition(&visit.admin, kind, &visit.named::<Name>("name")?).await?;
    visit.go_to(format_args!("{kind}s?done=deleted"))
}
