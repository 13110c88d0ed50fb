//! A session's token lets its bearer into one live session, as the holder of the token that it was issued for.

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::context::Context;
use crate::model::{Identity, Name, Problem, Role};

fn signature(context: &Context, holder: &str, chat: &Name) -> Result<Hmac<Sha256>, Problem> {
    Ok(context.store.signer()?.chain_update(format!("session/{holder}/{chat}")))
}

pub(super) fn issue(context: &Context, holder: &Identity, chat: &Name) -> Result<String, Problem> {
    let holder = format!("{}~{}", holder.token.as_deref().unwrap_or_default(), holder.workspace);
    let signature = signature(context, &holder, chat)?.finalize().into_bytes();
    Ok(format!("{holder}~{}", hex::encode(signature)))
}

/// The role and the agent are those of the token that the identity names.
pub(super) fn holder_of(context: &Context, token: &str, chat: &Name) -> Option<Identity> {
    let (holder, digits) = token.rsplit_once('~')?;
    signature(context, holder, chat).ok()?.verify_slice(&hex::decode(digits).ok()?).ok()?;
    let (id, workspace) = holder.split_once('~')?;
    Some(Identity { role: Role::Agent, workspace: workspace.parse().ok()?, agent: None, token: Some(id.parse().ok()?) })
}
