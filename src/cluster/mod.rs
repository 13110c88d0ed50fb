//! Replicas: several services that share one Postgres database.
//!
//! A service on SQLite is a cluster of one. There, all of this finds no other replica, and makes no query.

mod forwarding;
mod membership;
mod session_leases;

pub use forwarding::{Forwarder, RemoteReplica};
pub use membership::Membership;
pub use session_leases::{SessionLeases, SessionOwner};
