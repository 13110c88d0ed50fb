//! What reaches past a workspace is the operator's to grant. An admin may keep it as it is, or give it up.

use super::Admin;
use crate::egress::is_plainly_private;
use crate::model::{Definition, Document, Environment, Mistakes, Role};

/// Sets `granted`, whatever the caller has put there.
pub fn settle(admin: &Admin, document: &mut Document, stored: Option<&Document>, mistakes: &mut Mistakes) {
    let Document { definition, origin, granted, .. } = document;
    granted.clear();
    let mut require_operator = |key: &str, what: &str| {
        if let Err(problem) = admin.require(Role::Operator, what) {
            mistakes.add(origin.of_key(key), problem);
        }
    };
    let environment = match definition {
        Definition::Environment(environment) => environment,
        Definition::Workspace(_) => return require_operator("kind", "a workspace's definition"),
        _ => return,
    };
    let (before, granted_before) = match stored {
        Some(Document { definition: Definition::Environment(before), granted, .. }) => (&**before, &granted[..]),
        _ => (&Environment::default(), &[][..]),
    };
    for (key, now, before) in [("image", &environment.image, &before.image), ("base", &environment.base, &before.base)]
    {
        if now.is_some() && now != before {
            require_operator(key, &format!("setting `{key}`"));
        }
    }
    for entry in &environment.network.0 {
        if admin.role == Role::Operator || granted_before.contains(entry) {
            granted.push(entry.clone());
        } else if is_plainly_private(entry) {
            require_operator("network", &format!("listing the private destination {entry}"));
        }
    }
}
