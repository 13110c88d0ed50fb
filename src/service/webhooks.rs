//! The keys of hooks and actions, and the requests that come with a webhook's.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::{Admin, Service};
use crate::hooks::{self, Listener, Proof};
use crate::model::{Circumstances, Code, Event, EventName, HandlerId, HandlerKey, Kind, Name, Problem};
use crate::updates::Updates;

/// Among the secrets, where no secret's name can reach it.
fn key_name(id: &HandlerId) -> String {
    format!("{}:{}", id.kind, id.name)
}

impl Service {
    async fn key(&self, Listener { id, handler, .. }: &Listener) -> Result<Option<SecretString>, Problem> {
        if let Some(name) = &handler.signing_secret {
            return self.secret_text(&id.workspace, name).await.map(Some);
        }
        let key = self.store.secret(&id.workspace, &key_name(id)).await?;
        Ok(key.map(|key| String::from_utf8_lossy(key.expose_secret()).into_owned().into()))
    }

    pub(super) async fn key_or_new_one(&self, listener: &Listener) -> Result<SecretString, Problem> {
        loop {
            if let Some(key) = self.key(listener).await? {
                return Ok(key);
            }
            let new = hooks::new_key().into_bytes().into();
            self.store.add_secret_if_missing(&listener.id.workspace, &key_name(&listener.id), &new).await?;
        }
    }

    /// Only one that hotbed has made, since no secret can be read back.
    pub async fn show_key(&self, admin: &Admin, kind: Kind, name: &Name, renew: bool) -> Result<HandlerKey, Problem> {
        let catalog = self.catalog(&admin.workspace).await?;
        let listener = catalog.listener(kind, name)?;
        let (id, path) =
            (&listener.id, (kind == Kind::Action).then(|| format!("/webhooks/{}/{name}", admin.workspace)));
        if !listener.handler.has_key() {
            return Err(Problem::invalid(
                format!("{id} has no key"),
                "Only a hook's `url` and a webhook action have one.",
            ));
        }
        if let Some(secret) = &listener.handler.signing_secret {
            let hint = path
                .map_or("Use that secret's value.".to_owned(), |path| format!("Send that secret's value to {path}."));
            return Err(Problem::new(Code::Conflict, format!("the key of {id} is the secret `{secret}`"), hint));
        }
        if renew {
            let (new, audit) = (hooks::new_key().into_bytes().into(), admin.audit(format!("renew {kind}'s key"), name));
            self.store.set_secret(&id.workspace, &key_name(id), &new, audit).await?;
        }
        Ok(HandlerKey { key: self.key_or_new_one(listener).await?.expose_secret().to_owned(), path })
    }

    /// Says whether the event was accepted, and not dropped. A stranger learns nothing of what exists.
    pub async fn receive_webhook(
        self: &Arc<Self>,
        (workspace, name): (Name, Name),
        proofs: &[Proof],
        body: &[u8],
    ) -> Result<bool, Problem> {
        let hint = "`hotbed action key NAME` shows the path and the key. Send that as a bearer token, or as `?key=`.";
        let stranger = || Problem::new(Code::Unauthorized, "there is no webhook at this path with this key", hint);
        // Asked first, so that made-up names leave no catalog behind.
        if proofs.is_empty() || !self.store.workspaces_with(Kind::Action).await?.contains(&workspace) {
            return Err(stranger());
        }
        let catalog = self.catalog(&workspace).await?;
        let action =
            catalog.listeners(EventName::Webhook).iter().find(|action| action.id.name == name).ok_or_else(stranger)?;
        let key = self.key(action).await.ok().flatten().ok_or_else(stranger)?;
        if !proofs.iter().any(|proof| proof.holds(key.expose_secret(), body)) {
            return Err(stranger());
        }
        let text = encoding_rs::UTF_8.decode(body).0;
        // A long id is kept as the text that it came in, where parsing would round it.
        let parsed = crate::template::check_integers(&text, "").ok().and_then(|()| serde_json::from_str(&text).ok());
        let payload = match parsed {
            Some(Value::Object(fields)) => fields.into(),
            other => json!({"body": other.unwrap_or_else(|| text.into())}),
        };
        let agent = action.handler.agent.clone().or_else(|| action.handler.agents.first().cloned());
        let event =
            Event::own(EventName::Webhook, &Circumstances { agent, ..Default::default() }, json!({"payload": payload}));
        let decision = self.accept(&catalog, std::slice::from_ref(action), event, &Updates::default()).await?;
        if decision.is_from_error {
            return Err(Problem::new(Code::ServiceUnavailable, "a pre-processor did not work", "Send it again later."));
        }
        Ok(decision.goes_on)
    }
}
