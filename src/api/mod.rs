//! The service over HTTP, alike on the local socket and on TCP. Each file of routes has its own table.

mod access;
mod answer;
mod body;
mod caller;
mod connections;
mod definitions;
mod environments;
mod events;
mod extract;
mod files;
mod handlers;
mod incoming;
mod invitation;
mod lifetime;
mod openapi;
mod operations;
mod router;
mod runs;
mod secrets;
mod sessions;
mod work;

pub use lifetime::{Lifetime, Listeners, serve};
pub use router::document;
