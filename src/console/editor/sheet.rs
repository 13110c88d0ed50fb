//! The editor's state for one definition.

use serde_json::json;

use super::draft::{self, Errors};
use crate::console::form::Form;
use crate::console::visit::Visit;
use crate::model::{Code, Definition, Kind, Name, Problem};

/// The form as the admin has filled it in, with its errors.
pub struct Sheet {
    pub kind: Kind,
    /// None for a new definition.
    pub name: Option<Name>,
    pub stored: Option<Definition>,
    pub form: Form,
    pub errors: Errors,
    /// Whether someone else has changed the stored definition since the form was opened.
    pub is_overtaken: bool,
}

impl Sheet {
    pub async fn of(visit: &Visit, kind: Kind, is_named: bool) -> Result<Self, Problem> {
        let name: Option<Name> = is_named.then(|| visit.named("name")).transpose()?;
        let stored = match &name {
            Some(name) => match visit.service.definitions.get(&visit.admin, kind, name).await {
                Err(Problem { code: Code::NotFound, .. }) => None,
                found => Some(found?),
            },
            None => None,
        };
        let mut form = draft::filled(kind, &json!(stored));
        form.set("name", name.as_deref().unwrap_or_default());
        form.set("revision", stored.as_ref().map(Definition::revision).unwrap_or_default());
        Ok(Self { kind, name, stored, form, errors: Errors::default(), is_overtaken: false })
    }
}
