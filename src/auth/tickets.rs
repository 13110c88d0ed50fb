//! A ticket is the part of a link that lets anyone download one output, until it expires.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::actor::Actor;
use crate::context::Context;
use crate::model::{Code, Name, Problem, RelativePath, Time};

const LASTS: Duration = Duration::from_secs(30 * 60);
/// Short, because a model has to copy the link for its user.
const SIGNATURE_BYTES: usize = 18;

pub struct Ticketed<'a> {
    pub workspace: &'a Name,
    pub run: &'a Name,
    pub path: &'a RelativePath,
}

impl Ticketed<'_> {
    fn signature(&self, context: &Context, expiry: i64) -> Result<Hmac<Sha256>, Problem> {
        let Self { workspace, run, path } = self;
        Ok(context.store.signer()?.chain_update(format!("link/{expiry}/{workspace}/{run}/{path}")))
    }
}

/// Returns the ticket and when it expires.
pub(super) fn issue(context: &Context, output: &Ticketed) -> Result<(String, Time), Problem> {
    let expires_at = Time(context.clock.now().0 + LASTS);
    let expiry = expires_at.0.as_second();
    let signature = output.signature(context, expiry)?.finalize().into_bytes();
    Ok((format!("{expiry}.{}", BASE64_URL_SAFE_NO_PAD.encode(&signature[..SIGNATURE_BYTES])), expires_at))
}

/// Use the actor for nothing but reading that output.
pub(super) fn holder_of(context: &Context, ticket: &str, output: &Ticketed) -> Result<Actor, Problem> {
    let verified = || {
        let (expiry, signature) = ticket.split_once('.')?;
        let expiry = expiry.parse().ok().filter(|&expiry| context.clock.now().0.as_second() < expiry)?;
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok().filter(|bytes| bytes.len() == SIGNATURE_BYTES)?;
        output.signature(context, expiry).ok()?.verify_truncated_left(&signature).ok()
    };
    verified().ok_or_else(|| {
        Problem::new(Code::Unauthorized, "the link has expired, or is not whole", "Ask for a new one.")
    })?;
    Actor::socket_owner(context.stopping.clone()).in_workspace(Some(output.workspace.clone()))
}
