//! Making, checking and revoking tokens. Only their hashes are stored.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::actor::{Actor, Admin};
use crate::context::Context;
use crate::model::{
    AuditEntry, Code, Identity, Name, NewToken, Page, Paging, Problem, Role, Time, TokenInfo, TokenRequest,
};

const MAX_NOTE_BYTES: usize = 200;

/// Every valid token is kept in memory, so that checking one costs no query.
pub struct Tokens {
    context: Arc<Context>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    by_hash: HashMap<String, ValidToken>,
    /// The store's revision when the tokens were last read from it.
    revision: i64,
}

struct ValidToken {
    info: TokenInfo,
    /// Cancels the holder's work when the token is revoked.
    lifetime: CancellationToken,
}

impl ValidToken {
    fn holder(&self) -> Actor {
        Actor::with_token(&self.info, self.lifetime.clone())
    }
}

pub(super) fn random_secret() -> String {
    let mut bits = [0; 32];
    getrandom::fill(&mut bits).expect("the system has random numbers");
    hex::encode(bits)
}

pub(super) fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

impl Tokens {
    pub(super) fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), cache: Mutex::default() })
    }

    /// Reads the tokens from the store, which is at least at this revision. A slow read never replaces a newer one.
    pub async fn reload(&self, revision: i64) -> Result<(), Problem> {
        let stored: HashMap<_, _> = self.context.store.tokens().await?.into_iter().collect();
        let mut cache = self.cache.lock().unwrap();
        if revision < cache.revision {
            return Ok(());
        }
        cache.revision = revision;
        for (_, revoked) in cache.by_hash.extract_if(|hash, _| !stored.contains_key(hash)) {
            revoked.lifetime.cancel();
        }
        for (hash, info) in stored {
            self.remember(&mut cache, hash, info);
        }
        Ok(())
    }

    fn remember(&self, cache: &mut Cache, hash: String, info: TokenInfo) {
        cache.by_hash.entry(hash).or_insert_with(|| ValidToken { info, lifetime: self.context.stopping.child_token() });
    }

    /// Stops accepting these tokens, and cancels the runs that they started.
    pub fn forget(&self, is_revoked: impl Fn(&TokenInfo) -> bool) {
        let mut cache = self.cache.lock().unwrap();
        for (_, revoked) in cache.by_hash.extract_if(|_, token| is_revoked(&token.info)) {
            revoked.lifetime.cancel();
        }
    }

    pub fn holder_of(&self, token: &str) -> Result<Actor, Problem> {
        self.cache.lock().unwrap().by_hash.get(&hash(token)).map(ValidToken::holder).ok_or_else(unknown_token)
    }

    /// For a caller who showed a token earlier, or to another replica. None if that token has been revoked since.
    pub(super) fn actor_for(&self, caller: Identity) -> Option<Actor> {
        let actor = match (caller.token, caller.role) {
            (Some(id), _) => self.cache.lock().unwrap().by_hash.values().find(|token| token.info.id == id)?.holder(),
            (None, Role::Operator) => Actor::socket_owner(self.context.stopping.clone()),
            (None, _) => return None,
        };
        actor.in_workspace(Some(caller.workspace)).ok()
    }

    pub fn check_request(admin: &Admin, TokenRequest { role, agent, note }: &TokenRequest) -> Result<(), Problem> {
        admin.require(*role, "an operator's token")?;
        if (*role == Role::Agent) != agent.is_some() {
            return Err(Problem::invalid("an agent's token, and no other, names an agent", "Give both or neither."));
        }
        if note.len() > MAX_NOTE_BYTES || note.contains(char::is_control) {
            let message = format!("a note is one line of at most {MAX_NOTE_BYTES} bytes");
            return Err(Problem::invalid(message, "Shorten it."));
        }
        Ok(())
    }

    /// The caller makes sure that the agent exists, and is not deleted meanwhile.
    pub async fn issue(&self, admin: &Admin, request: TokenRequest) -> Result<NewToken, Problem> {
        Self::check_request(admin, &request)?;
        let TokenRequest { role, agent, note } = request;
        let token = format!("hb_{}", random_secret());
        let workspace = (role != Role::Operator).then(|| admin.workspace.clone());
        let info = TokenInfo { id: Name::generate(), role, workspace, agent, note, created_at: Time::now() };
        self.context.store.insert_token(&hash(&token), &info, audit(admin, "create", &info)).await?;
        self.remember(&mut self.cache.lock().unwrap(), hash(&token), info.clone());
        Ok(NewToken { token, info })
    }

    pub async fn list(&self, admin: &Admin, paging: &Paging) -> Result<Page<TokenInfo>, Problem> {
        paging.cut(self.managed_by(admin).await?.map(|(_, info)| info), |info| info.id.to_string())
    }

    pub async fn revoke(&self, admin: &Admin, id: &Name) -> Result<TokenInfo, Problem> {
        let Some((hash, info)) = self.managed_by(admin).await?.find(|(_, info)| info.id == *id) else {
            // The message does not repeat the id, since the caller may have passed the token itself.
            let hint = "See `hotbed token list`, and check --workspace.";
            return Err(Problem::new(Code::NotFound, "there is no token with that id", hint));
        };
        // Before the write, so that a leaked token stops working even if the store cannot be written.
        self.forget(|other| other.id == *id);
        self.context.store.delete_token(&hash, audit(admin, "revoke", &info)).await?;
        Ok(info)
    }

    /// The tokens of the admin's workspace, with their hashes. The operator also gets the operators' tokens.
    async fn managed_by(&self, admin: &Admin) -> Result<impl Iterator<Item = (String, TokenInfo)>, Problem> {
        let is_managed = |info: &TokenInfo| match &info.workspace {
            Some(workspace) => *workspace == admin.workspace,
            None => admin.role == Role::Operator,
        };
        Ok(self.context.store.tokens().await?.into_iter().filter(move |(_, info)| is_managed(info)))
    }
}

pub(super) fn unknown_token() -> Problem {
    let hint = "It may have been revoked. An admin makes a new one with `hotbed token create`.";
    Problem::new(Code::Unauthorized, "the token is not known", hint)
}

fn audit(admin: &Admin, verb: &str, token: &TokenInfo) -> AuditEntry {
    let holder = token.agent.as_ref().map_or_else(|| token.role.to_string(), |agent| format!("agent {agent}"));
    let entry = admin.audit(format!("{verb} token"), format_args!("{} ({holder})", token.id));
    AuditEntry { workspace: token.workspace.clone(), ..entry }
}
