//! hotbed runs the Python that AI agents write, in warm, capped sandboxes.
//!
//! `docs/concepts/architecture.md` lists the modules in layers. Each imports only from those below it, which the tests
//! in `testing/layers.rs` check.

#![forbid(unsafe_code)]

pub mod agent_text;
pub mod api;
pub mod auth;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod config;
pub mod console;
pub mod context;
pub mod definitions;
pub mod e2b;
pub mod egress;
pub mod engine;
pub mod events;
pub mod guest;
pub mod hooks;
pub mod images;
mod insights;
pub mod installs;
pub mod log;
pub mod management;
pub mod mcp;
pub mod model;
pub mod python;
pub mod runner;
pub mod runs;
pub mod sandboxes;
pub mod selection;
pub mod service;
pub mod store;
pub mod template;
pub mod text;
pub mod updates;
pub mod web;

#[cfg(test)]
mod testing;
