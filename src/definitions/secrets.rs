//! Storing secrets, and handing them to the runs and builds that list them. No caller can read one back.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretSlice, SecretString};

use crate::auth::Admin;
use crate::context::Context;
use crate::model::{Code, Name, Page, Paging, Problem, SecretInfo, SecretName, SecretUse, Size};
use crate::runner::{MIN_SECRET_BYTES, Secret};

/// Half of what Linux allows one environment variable.
pub const MAX_SECRET_BYTES: usize = 64 << 10;

pub struct Secrets {
    pub(super) context: Arc<Context>,
}

impl Secrets {
    pub async fn set(&self, admin: &Admin, name: &SecretName, value: SecretSlice<u8>) -> Result<SecretInfo, Problem> {
        if value.expose_secret().len() > MAX_SECRET_BYTES {
            let message = format!("a secret has at most {}", Size(MAX_SECRET_BYTES as u64));
            return Err(Problem::new(Code::LimitExceeded, message, "Pass a larger file as an input."));
        }
        if value.expose_secret().trim_ascii().len() < MIN_SECRET_BYTES {
            let message = format!("the value has fewer than {MIN_SECRET_BYTES} characters, so it could not be masked");
            return Err(Problem::invalid(
                message,
                format!("Pipe it in, as in: printenv VALUE | hotbed secret set {name}"),
            ));
        }
        let updated_at =
            self.context.store.set_secret(&admin.workspace, name, &value, admin.audit("set secret", name)).await?;
        Ok(SecretInfo { name: name.clone(), updated_at })
    }

    pub async fn list(&self, admin: &Admin, paging: &Paging) -> Result<Page<SecretInfo>, Problem> {
        paging.cut(self.context.store.secrets(&admin.workspace).await?, |secret| secret.name.to_string())
    }

    pub async fn delete(&self, admin: &Admin, name: &SecretName) -> Result<SecretInfo, Problem> {
        let mut all = self.context.store.secrets(&admin.workspace).await?;
        let Some(place) = all.iter().position(|secret| secret.name == *name) else {
            return Err(Problem::unknown(
                "secret",
                name,
                all.iter().map(|secret| &*secret.name),
                "See `hotbed secret list`.",
            ));
        };
        self.context.store.delete_secret(&admin.workspace, name, admin.audit("delete secret", name)).await?;
        Ok(all.swap_remove(place))
    }

    pub async fn for_job(&self, workspace: &Name, used: &SecretUse) -> Result<Secret, Problem> {
        let name = used.name().clone();
        let is_file = used.is_file();
        let value = match is_file {
            true => self.bytes(workspace, &name).await?,
            false => self.text(workspace, &name).await?.expose_secret().as_bytes().to_vec().into(),
        };
        Ok(Secret { name, is_file, value })
    }

    /// Without the byte-order mark or last line end that a shell or an editor adds.
    pub async fn text(&self, workspace: &Name, name: &SecretName) -> Result<SecretString, Problem> {
        let bytes = self.bytes(workspace, name).await?;
        match str::from_utf8(bytes.expose_secret()) {
            Ok(text) if !text.contains('\0') => {
                let text = text.trim_start_matches('\u{feff}');
                Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).into())
            }
            _ => Err(Problem::invalid(
                format!("the secret `{name}` is not UTF-8 text, so it cannot be a variable"),
                format!("Set it again as UTF-8, or list it as {{name: {name}, file: true}}."),
            )),
        }
    }

    async fn bytes(&self, workspace: &Name, name: &SecretName) -> Result<SecretSlice<u8>, Problem> {
        self.context.store.secret(workspace, name).await?.ok_or_else(|| {
            let hint = format!("Pipe its value into `hotbed secret set {name} --workspace {workspace}`.");
            Problem::new(Code::NotFound, format!("the secret `{name}` is not set"), hint)
        })
    }
}
