//! A pass is a short-lived token with which one replica calls another in the name of a caller that it has authenticated.

use super::actor::Actor;
use super::tokens::Tokens;
use crate::context::Context;
use crate::model::{Identity, Problem};
use crate::store::Replica;

pub(super) const PREFIX: &str = "hbr_";
const LASTS_SECONDS: i64 = 300;

/// Only `reader` can open the pass.
pub fn pass_for(context: &Context, reader: &Replica, caller: &Identity) -> Result<String, Problem> {
    let claims = serde_json::json!([caller, context.clock.now().0.as_second() + LASTS_SECONDS]);
    Ok(format!("{PREFIX}{}", context.store.seal_for(reader, &claims.to_string())?))
}

pub(super) fn holder_of(context: &Context, tokens: &Tokens, sealed: &str) -> Option<Actor> {
    let (caller, ends): (Identity, i64) = serde_json::from_slice(&context.store.unseal_from_replica(sealed)?).ok()?;
    let is_valid = context.clock.now().0.as_second() < ends;
    tokens.actor_for(caller).filter(|_| is_valid).map(Actor::forwarded)
}
