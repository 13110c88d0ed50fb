//! Who is calling. A use case that not all may call takes an `Admin` or an `Operator`, which only this file can make.

use std::ops::Deref;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Service;
use crate::model::{AuditEntry, Code, Identity, Name, Page, Paging, Problem, Role, Time, TokenInfo};
use crate::runner::Secret;

/// A caller of any role, in one workspace.
#[derive(Clone)]
pub struct Actor {
    identity: Identity,
    lifetime: CancellationToken,
    pub(super) instigation: Instigation,
    /// Whether another replica is calling in its name.
    pub(super) is_forwarded: bool,
}

/// What a call has from the action that makes it.
#[derive(Clone, Default)]
pub struct Instigation {
    /// How many actions have led to it.
    pub depth: u8,
    /// The action's, which it may have put into a run's code or parameters.
    pub secrets: Arc<[Secret]>,
}

/// An admin of its workspace, or the operator.
pub struct Admin(Actor);

pub struct Operator(Admin);

impl Actor {
    pub(super) fn holding(token: &TokenInfo, lifetime: CancellationToken) -> Self {
        let TokenInfo { id, role, workspace, agent, .. } = token.clone();
        Self::new(Identity { role, workspace: workspace.unwrap_or_default(), agent, token: Some(id) }, lifetime)
    }

    fn new(identity: Identity, lifetime: CancellationToken) -> Self {
        Self { identity, lifetime, instigation: Instigation::default(), is_forwarded: false }
    }

    pub(super) fn forwarded(self) -> Self {
        Self { is_forwarded: true, ..self }
    }

    /// An action, with its agent's rights.
    pub(super) fn on_behalf_of(
        workspace: Name,
        agent: Name,
        instigation: Instigation,
        lifetime: CancellationToken,
    ) -> Self {
        Self {
            instigation,
            ..Self::new(Identity { role: Role::Agent, workspace, agent: Some(agent), token: None }, lifetime)
        }
    }

    /// Cancelled when its token is revoked or the service stops. All of its work descends from this.
    pub fn lifetime(&self) -> &CancellationToken {
        &self.lifetime
    }

    pub fn in_workspace(mut self, workspace: Option<Name>) -> Result<Self, Problem> {
        if let Some(workspace) = workspace {
            self.check_reaches(&workspace)?;
            self.identity.workspace = workspace;
        }
        Ok(self)
    }

    pub(super) fn check_reaches(&self, workspace: &Name) -> Result<(), Problem> {
        if self.role == Role::Operator || self.workspace == *workspace {
            return Ok(());
        }
        let message = format!("this token is of the workspace `{}`, not of `{workspace}`", self.workspace);
        Err(Problem::new(Code::Forbidden, message, "Leave the workspace out, or use a token of that one."))
    }

    /// Whether it may see what this agent, or else an admin, has made in its workspace.
    pub(super) fn sees_work_of(&self, agent: &Option<Name>) -> bool {
        self.role >= Role::Admin || self.agent == *agent
    }

    pub fn into_admin(self) -> Result<Admin, Problem> {
        self.require(Role::Admin, "this").map(|()| Admin(self))
    }

    pub fn into_operator(self) -> Result<Operator, Problem> {
        self.require(Role::Operator, "this").map(|()| Operator(Admin(self)))
    }

    pub(super) fn require(&self, role: Role, what: &str) -> Result<(), Problem> {
        if self.role >= role {
            return Ok(());
        }
        let message = format!("{what} takes the role {role}, and the token's is {}", self.role);
        Err(Problem::new(Code::Forbidden, message, format!("Ask the {role}, or use a token of that role.")))
    }

    pub(super) fn audit(&self, action: impl Into<String>, subject: impl ToString) -> AuditEntry {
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
    pub(super) fn audit_for_all(&self, action: &str, subject: impl ToString) -> AuditEntry {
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

impl Service {
    /// Whoever could open the local socket.
    pub fn socket_owner(&self) -> Actor {
        let identity = Identity { role: Role::Operator, workspace: Name::default(), agent: None, token: None };
        Actor::new(identity, self.stopping.clone())
    }

    /// Newest first. The operator also gets what concerns the whole service, and deleted workspaces.
    pub async fn audit(&self, admin: &Admin, paging: &Paging) -> Result<Page<AuditEntry>, Problem> {
        let (size, is_operator) = (paging.size()?, admin.role == Role::Operator);
        let entries = self.store.audit(&admin.workspace, is_operator, paging.cursor.as_deref(), size + 1).await?;
        Ok(Page::first_of(entries, size, |entry| entry.id.to_string()))
    }
}
