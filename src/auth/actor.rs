//! Who is calling.
//!
//! A use case that not everyone may call takes an `Admin` or an `Operator`. Only this file can make those, and only
//! after checking the role, so holding one proves the right.

use std::ops::Deref;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::model::{AuditEntry, Code, Identity, Name, Problem, Role, SessionKey, Time, TokenInfo};
use crate::runner::Secret;

/// A caller of any role, in one workspace.
#[derive(Clone)]
pub struct Actor {
    identity: Identity,
    lifetime: CancellationToken,
    origin: ActionOrigin,
    is_forwarded: bool,
}

/// Set on the calls that an action makes. Any other call has the default.
#[derive(Clone, Default)]
pub struct ActionOrigin {
    /// How many actions in a row have led to the call.
    pub depth: u8,
    /// The action's secrets. They are masked in the run, since the action may have put them into its code.
    pub secrets: Arc<[Secret]>,
}

/// An admin of its workspace, or the operator.
#[derive(Clone)]
pub struct Admin(Actor);

#[derive(Clone)]
pub struct Operator(Admin);

impl Actor {
    fn new(identity: Identity, lifetime: CancellationToken) -> Self {
        Self { identity, lifetime, origin: ActionOrigin::default(), is_forwarded: false }
    }

    pub(super) fn with_token(token: &TokenInfo, lifetime: CancellationToken) -> Self {
        let TokenInfo { id, role, workspace, agent, .. } = token.clone();
        Self::new(Identity { role, workspace: workspace.unwrap_or_default(), agent, token: Some(id) }, lifetime)
    }

    pub(super) fn socket_owner(lifetime: CancellationToken) -> Self {
        Self::new(Identity { role: Role::Operator, workspace: Name::default(), agent: None, token: None }, lifetime)
    }

    pub(super) fn forwarded(self) -> Self {
        Self { is_forwarded: true, ..self }
    }

    /// An action, which has the rights of an agent.
    pub fn for_action(workspace: Name, agent: Name, origin: ActionOrigin, lifetime: CancellationToken) -> Self {
        let identity = Identity { role: Role::Agent, workspace, agent: Some(agent), token: None };
        Self { origin, ..Self::new(identity, lifetime) }
    }

    /// Cancelled when its token is revoked or the service stops. All of its work is cancelled with it.
    pub fn lifetime(&self) -> &CancellationToken {
        &self.lifetime
    }

    /// For a request that has waited since it was authenticated.
    pub fn check_not_revoked(&self) -> Result<(), Problem> {
        if self.lifetime.is_cancelled() { Err(Problem::cut_off_while_waiting()) } else { Ok(()) }
    }

    pub fn origin(&self) -> &ActionOrigin {
        &self.origin
    }

    /// Whether another replica is calling in its name.
    pub fn is_forwarded(&self) -> bool {
        self.is_forwarded
    }

    /// Each agent has its own session in a chat, and the admins share one.
    pub fn session_in(&self, chat: Name) -> SessionKey {
        SessionKey { workspace: self.workspace.clone(), agent: self.agent.clone(), chat }
    }

    /// The caller's own session, unless an admin names an agent.
    pub fn session_of(&self, agent: Option<Name>, chat: Name) -> Result<SessionKey, Problem> {
        let key = SessionKey { agent: agent.or_else(|| self.agent.clone()), ..self.session_in(chat) };
        if self.sees_work_of(&key.agent) { Ok(key) } else { Err(key.not_found()) }
    }

    pub fn in_workspace(mut self, workspace: Option<Name>) -> Result<Self, Problem> {
        if let Some(workspace) = workspace {
            self.check_reaches(&workspace)?;
            self.identity.workspace = workspace;
        }
        Ok(self)
    }

    pub fn check_reaches(&self, workspace: &Name) -> Result<(), Problem> {
        if self.role == Role::Operator || self.workspace == *workspace {
            return Ok(());
        }
        let message = format!("this token is of the workspace `{}`, not of `{workspace}`", self.workspace);
        Err(Problem::new(Code::Forbidden, message, "Leave the workspace out, or use a token of that one."))
    }

    /// Whether it may see the runs, uploads and sessions of this agent. None stands for those of the admins.
    pub fn sees_work_of(&self, agent: &Option<Name>) -> bool {
        self.role >= Role::Admin || self.agent == *agent
    }

    pub fn into_admin(self) -> Result<Admin, Problem> {
        self.require(Role::Admin, "this").map(|()| Admin(self))
    }

    pub fn into_operator(self) -> Result<Operator, Problem> {
        self.require(Role::Operator, "this").map(|()| Operator(Admin(self)))
    }

    pub fn require(&self, role: Role, what: &str) -> Result<(), Problem> {
        if self.role >= role {
            return Ok(());
        }
        let message = format!("{what} takes the role {role}, and the token's is {}", self.role);
        Err(Problem::new(Code::Forbidden, message, format!("Ask the {role}, or use a token of that role.")))
    }

    pub fn audit(&self, action: impl Into<String>, subject: impl ToString) -> AuditEntry {
        AuditEntry {
            id: Name::generate(),
            at: Time::now(),
            role: self.role,
            token: self.token.clone(),
            workspace: Some(self.workspace.clone()),
            action: action.into(),
            subject: subject.to_string(),
            fields: Vec::new(),
        }
    }
}

impl Operator {
    /// An entry that belongs to no workspace.
    pub fn audit_for_all(&self, action: &str, subject: impl ToString) -> AuditEntry {
        AuditEntry { workspace: None, ..self.audit(action, subject) }
    }
}

impl Deref for Actor {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.identity
    }
}

impl Deref for Admin {
    type Target = Actor;

    fn deref(&self) -> &Actor {
        &self.0
    }
}

impl Deref for Operator {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.0
    }
}
