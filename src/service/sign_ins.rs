//! Browsers' sign-ins to the console. Each stands for a token, and ends with it. Only their hashes are stored.

use std::time::Duration;

use super::tokens::{hash, random_secret};
use super::{Actor, Admin, Service};
use crate::model::{Code, Identity, Problem, Role};

pub const SIGN_IN_LASTS: Duration = Duration::from_secs(12 * 3600);
const INVITATION_LASTS: Duration = Duration::from_secs(300);
/// Hashed with the secret, so that neither kind serves as the other.
const COOKIE: &str = "cookie";
const INVITATION: &str = "invitation";

fn key(kind: &str, secret: &str) -> String {
    hash(&format!("{kind} {secret}"))
}

impl Service {
    async fn issue(&self, kind: &str, holder: &Identity, lasts: Duration) -> Result<String, Problem> {
        let secret = random_secret();
        self.store.add_sign_in(&key(kind, &secret), holder, lasts).await?;
        Ok(secret)
    }

    /// A code that signs one browser in as this admin, within a few minutes.
    pub async fn invite(&self, admin: &Admin) -> Result<String, Problem> {
        self.issue(INVITATION, admin, INVITATION_LASTS).await
    }

    /// Returns the cookie's value.
    pub async fn sign_in_by_invitation(&self, code: &str) -> Result<String, Problem> {
        let spent =
            || Problem::new(Code::Unauthorized, "the link has been used, or is too old", "Run `hotbed console` again.");
        let holder = self.store.take_sign_in(&key(INVITATION, code)).await?;
        self.issue(COOKIE, &*holder.and_then(|holder| self.actor_for(holder)).ok_or_else(spent)?, SIGN_IN_LASTS).await
    }

    /// Returns the cookie's value.
    pub async fn sign_in_by_token(&self, token: &str) -> Result<String, Problem> {
        let actor = self.authenticate(token)?;
        actor.require(Role::Admin, "the console")?;
        self.issue(COOKIE, &actor, SIGN_IN_LASTS).await
    }

    pub async fn signed_in(&self, cookie: &str) -> Option<Actor> {
        self.actor_for(self.store.sign_in(&key(COOKIE, cookie)).await.ok()??)
    }

    pub async fn sign_out(&self, cookie: &str) -> Result<(), Problem> {
        Ok(self.store.take_sign_in(&key(COOKIE, cookie)).await.map(drop)?)
    }
}
