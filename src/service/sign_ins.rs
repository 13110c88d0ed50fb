//! Browsers' sign-ins to the console. Each stands for a token, ends with it, and is kept only in memory.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::tokens::{hash, random_secret};
use super::{Actor, Admin, Service};
use crate::model::{Code, Problem};

pub const SIGN_IN_LASTS: Duration = Duration::from_secs(12 * 3600);
const INVITATION_LASTS: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct SignIns {
    invitations: Passes,
    cookies: Passes,
}

/// By their secrets' hashes, each with its end.
#[derive(Default)]
struct Passes(Mutex<HashMap<String, (Actor, Instant)>>);

impl Passes {
    fn valid(&self) -> std::sync::MutexGuard<'_, HashMap<String, (Actor, Instant)>> {
        let (mut all, now) = (self.0.lock().unwrap(), Instant::now());
        all.retain(|_, (actor, end)| now < *end && !actor.lifetime().is_cancelled());
        all
    }

    fn issue(&self, actor: Actor, lasts: Duration) -> String {
        let secret = random_secret();
        self.valid().insert(hash(&secret), (actor, Instant::now() + lasts));
        secret
    }
}

impl Service {
    /// A code that signs one browser in as this admin, within a few minutes.
    pub fn invite(&self, admin: &Admin) -> String {
        self.sign_ins.invitations.issue((**admin).clone(), INVITATION_LASTS)
    }

    /// Returns the cookie's value.
    pub fn sign_in_by_invitation(&self, code: &str) -> Result<String, Problem> {
        let spent =
            || Problem::new(Code::Unauthorized, "the link has been used, or is too old", "Run `hotbed console` again.");
        let (actor, _) = self.sign_ins.invitations.valid().remove(&hash(code)).ok_or_else(spent)?;
        Ok(self.sign_ins.cookies.issue(actor, SIGN_IN_LASTS))
    }

    /// Returns the cookie's value.
    pub fn sign_in_by_token(&self, token: &str) -> Result<String, Problem> {
        let actor = self.authenticate(token)?;
        actor.require(crate::model::Role::Admin, "the console")?;
        Ok(self.sign_ins.cookies.issue(actor, SIGN_IN_LASTS))
    }

    pub fn signed_in(&self, cookie: &str) -> Option<Actor> {
        self.sign_ins.cookies.valid().get(&hash(cookie)).map(|(actor, _)| actor.clone())
    }

    pub fn sign_out(&self, cookie: &str) {
        self.sign_ins.cookies.valid().remove(&hash(cookie));
    }
}
