//! Making, checking and revoking tokens. Only their hashes are kept.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::peers::PASS;
use super::{Actor, Admin, Service};
use crate::model::{
    AuditEntry, Code, Identity, Kind, Name, NewToken, Page, Paging, Problem, Role, Time, TokenInfo, TokenRequest,
};

const MAX_NOTE_BYTES: usize = 200;

/// By hash, each with the lifetime of its holder's work. All are here, so that a call costs no query.
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<String, (TokenInfo, CancellationToken)>>);

pub(super) fn random_secret() -> String {
    let mut bits = [0; 32];
    getrandom::fill(&mut bits).expect("the system has random numbers");
    hex::encode(bits)
}

pub(super) fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

impl Service {
    fn honour_token(&self, hash: String, info: TokenInfo) {
        self.tokens.0.lock().unwrap().entry(hash).or_insert_with(|| (info, self.stopping.child_token()));
    }

    pub(super) async fn load_tokens(&self) -> Result<(), Problem> {
        let stored = self.store.tokens().await?;
        let ids: HashSet<_> = stored.iter().map(|(_, info)| info.id.clone()).collect();
        self.forget_tokens(|known| !ids.contains(&known.id));
        stored.into_iter().for_each(|(hash, info)| self.honour_token(hash, info));
        Ok(())
    }

    /// For a caller who has shown a token earlier, or to another replica. None if that has been revoked since.
    pub(super) fn actor_for(&self, caller: Identity) -> Option<Actor> {
        let holder = |id| {
            let tokens = self.tokens.0.lock().unwrap();
            tokens
                .values()
                .find(|(info, _)| info.id == id)
                .map(|(info, lifetime)| Actor::holding(info, lifetime.clone()))
        };
        let actor = match (caller.token, caller.role) {
            (Some(id), _) => holder(id)?,
            (None, Role::Operator) => self.socket_owner(),
            (None, _) => return None,
        };
        actor.in_workspace(Some(caller.workspace)).ok()
    }

    /// Also cancels the runs that they started.
    pub(super) fn forget_tokens(&self, is_revoked: impl Fn(&TokenInfo) -> bool) {
        let mut tokens = self.tokens.0.lock().unwrap();
        tokens.extract_if(|_, (info, _)| is_revoked(info)).for_each(|(_, (_, lifetime))| lifetime.cancel());
    }

    pub fn authenticate(&self, token: &str) -> Result<Actor, Problem> {
        let actor = match token.strip_prefix(PASS) {
            Some(sealed) => self.holder_of_pass(sealed),
            None => self
                .tokens
                .0
                .lock()
                .unwrap()
                .get(&hash(token))
                .map(|(info, lifetime)| Actor::holding(info, lifetime.clone())),
        };
        actor.ok_or_else(|| {
            let hint = "It may have been revoked. An admin makes a new one with `hotbed token create`.";
            Problem::new(Code::Unauthorized, "the token is not known", hint)
        })
    }

    pub async fn create_token(&self, admin: &Admin, request: TokenRequest) -> Result<NewToken, Problem> {
        let TokenRequest { role, agent, note } = request;
        admin.require(role, "an operator's token")?;
        if (role == Role::Agent) != agent.is_some() {
            return Err(Problem::invalid("an agent's token, and no other, names an agent", "Give both or neither."));
        }
        if note.len() > MAX_NOTE_BYTES || note.contains(char::is_control) {
            return Err(Problem::invalid(
                format!("a note is one line of at most {MAX_NOTE_BYTES} bytes"),
                "Shorten it.",
            ));
        }
        // So that neither the agent nor the workspace is deleted meanwhile.
        let _alone = self.right_to_change().await?;
        if let Some(agent) = &agent {
            self.catalog(&admin.workspace).await?.definition(Kind::Agent, agent)?;
        }
        let token = format!("hb_{}", random_secret());
        let workspace = (role != Role::Operator).then(|| admin.workspace.clone());
        let info = TokenInfo { id: Name::generate(), role, workspace, agent, note, created_at: Time::now() };
        self.store.insert_token(&hash(&token), &info, audit(admin, "create", &info)).await?;
        self.honour_token(hash(&token), info.clone());
        Ok(NewToken { token, info })
    }

    pub async fn tokens(&self, admin: &Admin, paging: &Paging) -> Result<Page<TokenInfo>, Problem> {
        paging.cut(self.tokens_under(admin).await?.map(|(_, info)| info), |info| info.id.to_string())
    }

    pub async fn revoke_token(&self, admin: &Admin, id: &Name) -> Result<TokenInfo, Problem> {
        let found = self.tokens_under(admin).await?.find(|(_, info)| info.id == *id);
        // The id is not repeated, since it may be the token itself.
        let unknown = || {
            Problem::new(
                Code::NotFound,
                "there is no token with that id",
                "See `hotbed token list`, and check --workspace.",
            )
        };
        let (hash, info) = found.ok_or_else(unknown)?;
        self.forget_tokens(|other| other.id == *id);
        self.store.delete_token(&hash, audit(admin, "revoke", &info)).await?;
        Ok(info)
    }

    /// Those of its workspace, and for the operator the operator's too.
    async fn tokens_under(&self, admin: &Admin) -> Result<impl Iterator<Item = (String, TokenInfo)>, Problem> {
        let is_its = |info: &TokenInfo| {
            info.workspace.as_ref().map_or(admin.role == Role::Operator, |own| *own == admin.workspace)
        };
        Ok(self.store.tokens().await?.into_iter().filter(move |(_, info)| is_its(info)))
    }
}

fn audit(admin: &Admin, verb: &str, token: &TokenInfo) -> AuditEntry {
    let holder = token.agent.as_ref().map_or_else(|| token.role.to_string(), |agent| format!("agent {agent}"));
    let entry = admin.audit(format!("{verb} token"), format_args!("{} ({holder})", token.id));
    AuditEntry { workspace: token.workspace.clone(), ..entry }
}
