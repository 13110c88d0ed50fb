//! What admins and the operator do that reaches across several parts of the service.
//!
//! For example, deleting an agent changes the definitions, revokes its tokens and closes its sessions.

mod additions;
mod changes;
mod doctor;
mod environments;
mod replica_sync;
mod storage;
mod verify;

#[cfg(test)]
mod tests;

pub use additions::Additions;
pub use changes::{Changes, Saving};
pub use doctor::Doctor;
pub use environments::Environments;
pub use replica_sync::ReplicaSync;
pub use storage::{SecretsKey, Storage, restore};
pub use verify::Verifier;
