//! Settings that only the operator may grant, because they reach past a workspace: private hosts, foreign images,
//! custom environments and a larger quota. An admin may keep a grant as it is, or give it up.

use crate::auth::Admin;
use crate::egress::is_plainly_private;
use crate::model::{Definition, Document, Environment, Mistakes, Role, Workspace};

/// Adds a mistake for each setting that `admin` may not make, and overwrites the document's `granted`.
pub fn check(admin: &Admin, document: &mut Document, stored: Option<&Document>, mistakes: &mut Mistakes) {
    let Document { definition, origin, granted, .. } = document;
    granted.clear();
    let mut require_operator = |key: &str, what: &str| {
        if let Err(problem) = admin.require(Role::Operator, what) {
            mistakes.add(origin.of_key(key), problem);
        }
    };
    let (key, network) = match &*definition {
        Definition::Environment(environment) => {
            let before = match stored.map(|stored| &stored.definition) {
                Some(Definition::Environment(before)) => &**before,
                _ => &Environment::default(),
            };
            for (key, now, before) in
                [("image", &environment.image, &before.image), ("base", &environment.base, &before.base)]
            {
                if now.is_some() && now != before {
                    require_operator(key, &format!("setting `{key}`"));
                }
            }
            ("network", environment.network.clone())
        }
        Definition::Hook(handler) | Definition::Action(handler) => {
            (if handler.network.is_none() { "url" } else { "network" }, handler.own_network())
        }
        Definition::Workspace(now) => {
            let before = match stored.map(|stored| &stored.definition) {
                Some(Definition::Workspace(before)) => before,
                _ => &Workspace::named(now.name.clone()),
            };
            if now.custom_environments != before.custom_environments {
                require_operator("custom_environments", "changing `custom_environments`");
            }
            if before.storage_quota.is_some_and(|quota| now.storage_quota.is_none_or(|new| new > quota)) {
                require_operator("storage_quota", "raising `storage_quota`, or leaving it out,");
            }
            return;
        }
        _ => return,
    };
    for entry in network.0 {
        if admin.role == Role::Operator || stored.is_some_and(|stored| stored.granted.contains(&entry)) {
            granted.push(entry);
        } else if is_plainly_private(&entry) {
            require_operator(key, &format!("listing the private destination {entry}"));
        }
    }
}
