//! Browsers' sign-ins to the console. Each stands for a token, and ends when that is revoked.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, header};

use super::actor::{Actor, Admin};
use super::tokens::{Tokens, hash, random_secret};
use crate::context::Context;
use crate::model::{Code, Identity, Problem, Role, Time};

pub const SIGN_IN_LASTS: Duration = Duration::from_secs(12 * 3600);
const INVITATION_LASTS: Duration = Duration::from_secs(300);
/// Hashed together with the secret, so that a cookie cannot be used as an invitation, nor the other way round.
const COOKIE: &str = "cookie";
const INVITATION: &str = "invitation";

pub struct SignIns {
    pub(super) context: Arc<Context>,
    pub(super) tokens: Arc<Tokens>,
}

pub struct SignIn {
    pub actor: Actor,
    pub csrf_token: String,
}

/// What the store has in place of the secret.
fn stored_key(kind: &str, secret: &str) -> String {
    hash(&format!("{kind} {secret}"))
}

/// Only a page that was served to the cookie's holder can know this.
pub fn csrf_token_of(cookie: &str) -> String {
    hash(&format!("csrf {cookie}"))
}

impl SignIns {
    /// Returns a code that signs one browser in as this admin, within a few minutes.
    pub async fn invite(&self, admin: &Admin) -> Result<String, Problem> {
        self.issue(INVITATION, admin, INVITATION_LASTS).await
    }

    /// Returns the cookie's value.
    pub async fn with_invitation(&self, code: &str) -> Result<String, Problem> {
        let holder = self.context.store.take_sign_in(&stored_key(INVITATION, code), self.context.clock.now()).await?;
        let Some(actor) = holder.and_then(|holder| self.tokens.actor_for(holder)) else {
            let message = "the link has been used, or is too old";
            return Err(Problem::new(Code::Unauthorized, message, "Run `hotbed console` again."));
        };
        self.issue(COOKIE, &actor, SIGN_IN_LASTS).await
    }

    /// Returns the cookie's value.
    pub async fn with_token(&self, token: &str) -> Result<String, Problem> {
        let actor = self.tokens.holder_of(token)?;
        actor.require(Role::Admin, "the console")?;
        self.issue(COOKIE, &actor, SIGN_IN_LASTS).await
    }

    pub async fn sign_out(&self, cookie: &str) -> Result<(), Problem> {
        self.context.store.take_sign_in(&stored_key(COOKIE, cookie), self.context.clock.now()).await?;
        Ok(())
    }

    /// The sign-in that the request's cookie stands for.
    pub async fn find(&self, headers: &HeaderMap) -> Option<SignIn> {
        let cookie = self.cookie(headers)?;
        let holder = self.context.store.sign_in(&stored_key(COOKIE, cookie), self.context.clock.now()).await.ok()??;
        Some(SignIn { actor: self.tokens.actor_for(holder)?, csrf_token: csrf_token_of(cookie) })
    }

    /// Browsers share cookies between the ports of a host, so each service has a cookie name of its own.
    pub fn cookie_name(&self) -> String {
        format!("hotbed_{:.8}", self.context.store_id)
    }

    pub fn cookie<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
        let start = self.cookie_name() + "=";
        lines.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(&start))
    }

    async fn issue(&self, kind: &str, holder: &Identity, lasts: Duration) -> Result<String, Problem> {
        let secret = random_secret();
        let now = self.context.clock.now();
        self.context.store.add_sign_in(&stored_key(kind, &secret), holder, now, Time(now.0 + lasts)).await?;
        Ok(secret)
    }
}
