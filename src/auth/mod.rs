//! Authentication: from a request's credentials to an [`Actor`], for any wire protocol. Also the audit log.

mod actor;
mod passes;
mod session_tokens;
mod sign_ins;
mod tickets;
mod tokens;

use std::sync::Arc;

use axum::http::{HeaderMap, header};
use sha2::{Digest, Sha256};

pub use actor::{ActionOrigin, Actor, Admin, Operator};
pub use passes::pass_for;
pub use sign_ins::{SIGN_IN_LASTS, SignIn, SignIns, csrf_token_of};
pub use tickets::Ticketed;
pub use tokens::Tokens;

use crate::context::Context;
use crate::model::{AuditEntry, Code, Identity, Name, Page, Paging, Problem, Role, Time};

/// How a request reached the service.
#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    /// The Unix socket in the state folder, which only the operator can open.
    Socket,
    Tcp,
}

pub struct Auth {
    context: Arc<Context>,
    pub tokens: Arc<Tokens>,
    pub sign_ins: SignIns,
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Auth {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        let tokens = Tokens::new(context);
        let sign_ins = SignIns { context: context.clone(), tokens: tokens.clone() };
        Arc::new(Self { context: context.clone(), tokens, sign_ins })
    }

    /// Tries a bearer token, then the socket's owner, then the console's sign-in.
    pub async fn authenticate(&self, transport: Transport, headers: &HeaderMap) -> Result<Actor, Problem> {
        if let Some(token) = bearer(headers) {
            return self.holder_of(token);
        }
        if transport == Transport::Socket && !headers.contains_key(header::AUTHORIZATION) {
            return Ok(self.socket_owner());
        }
        self.caller_of_console_script(headers).await.ok_or_else(|| {
            let hint = "Send `Authorization: Bearer TOKEN`, or set HOTBED_TOKEN. `hotbed token create` makes one.";
            Problem::new(Code::Unauthorized, "the request has no token", hint)
        })
    }

    /// For a token, or another replica's pass, however the protocol carries it.
    pub fn holder_of(&self, token: &str) -> Result<Actor, Problem> {
        match token.strip_prefix(passes::PREFIX) {
            Some(sealed) => passes::holder_of(&self.context, &self.tokens, sealed).ok_or_else(tokens::unknown_token),
            None => self.tokens.holder_of(token),
        }
    }

    /// The caller makes sure that whoever asks may read the output.
    pub fn issue_ticket(&self, output: &Ticketed) -> Result<(String, Time), Problem> {
        tickets::issue(&self.context, output)
    }

    pub fn holder_of_ticket(&self, ticket: &str, output: &Ticketed) -> Result<Actor, Problem> {
        tickets::holder_of(&self.context, ticket, output)
    }

    /// It is the same each time, and stops working when the holder's own token is revoked.
    pub fn issue_session_token(&self, holder: &Identity, chat: &Name) -> Result<String, Problem> {
        session_tokens::issue(&self.context, holder, chat)
    }

    /// Use the actor for nothing but that chat's live session.
    pub fn holder_of_session_token(&self, token: &str, chat: &Name) -> Result<Actor, Problem> {
        let holder = session_tokens::holder_of(&self.context, token, chat);
        holder.and_then(|holder| self.tokens.actor_for(holder)).ok_or_else(|| {
            let hint = "Connect to the sandbox again, with a key that has not been revoked.";
            Problem::new(Code::Unauthorized, "the sandbox's access token is missing or wrong", hint)
        })
    }

    /// The operator, without a token.
    pub fn socket_owner(&self) -> Actor {
        Actor::socket_owner(self.context.stopping.clone())
    }

    /// The console's script sends the cookie and the page's CSRF token. The cookie alone opens no route of the API.
    async fn caller_of_console_script(&self, headers: &HeaderMap) -> Option<Actor> {
        let given = Sha256::digest(headers.get("x-csrf-token")?);
        let SignIn { actor, csrf_token } = self.sign_ins.find(headers).await?;
        // Comparing digests takes a time that says nothing about the token.
        (given == Sha256::digest(csrf_token)).then_some(actor)
    }

    /// Newest first. The operator also gets the entries about the whole service, and those of deleted workspaces.
    pub async fn audit_log(&self, admin: &Admin, paging: &Paging) -> Result<Page<AuditEntry>, Problem> {
        let size = paging.size()?;
        let is_operator = admin.role == Role::Operator;
        let cursor = paging.cursor.as_deref();
        let entries = self.context.store.audit(&admin.workspace, is_operator, cursor, size + 1).await?;
        Ok(Page::first_of(entries, size, |entry| entry.id.to_string()))
    }
}
