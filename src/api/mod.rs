//! The HTTP API, which is the same on the Unix socket and on TCP. Each file of routes registers them in its `add_to`.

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
mod links;
mod live;
mod openapi;
mod operations;
mod router;
mod runs;
mod secrets;
mod sessions;
pub mod tls;
mod work;

pub use lifetime::{Lifetime, Listeners, serve};
pub use router::document;
