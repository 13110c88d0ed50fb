//! The keys with which a `url` hook's requests are signed, and a webhook's requests are checked.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use crate::auth::Admin;
use crate::context::Context;
use crate::definitions::Secrets;
use crate::hooks::{self, LoadedHandler};
use crate::model::{HandlerId, Problem};

pub struct HandlerKeys {
    pub(super) context: Arc<Context>,
    pub(super) secrets: Arc<Secrets>,
}

/// A key that hotbed has made is stored among the secrets, under a name that no secret can have.
fn secret_name(id: &HandlerId) -> String {
    format!("{}:{}", id.kind, id.name)
}

impl HandlerKeys {
    pub async fn get(
        &self,
        LoadedHandler { id, definition, .. }: &LoadedHandler,
    ) -> Result<Option<SecretString>, Problem> {
        if let Some(name) = &definition.signing_secret {
            return self.secrets.text(&id.workspace, name).await.map(Some);
        }
        let key = self.context.store.secret(&id.workspace, &secret_name(id)).await?;
        Ok(key.map(|key| String::from_utf8_lossy(key.expose_secret()).into_owned().into()))
    }

    pub async fn get_or_create(&self, handler: &LoadedHandler) -> Result<SecretString, Problem> {
        loop {
            if let Some(key) = self.get(handler).await? {
                return Ok(key);
            }
            let new = hooks::new_key().into_bytes().into();
            self.context.store.add_secret_if_missing(&handler.id.workspace, &secret_name(&handler.id), &new).await?;
        }
    }

    pub async fn renew(&self, admin: &Admin, id: &HandlerId) -> Result<(), Problem> {
        let new = hooks::new_key().into_bytes().into();
        let audit = admin.audit(format!("renew {}'s key", id.kind), &id.name);
        self.context.store.set_secret(&id.workspace, &secret_name(id), &new, audit).await?;
        Ok(())
    }
}
