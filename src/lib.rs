//! hotbed runs the Python that AI agents write, in warm, capped sandboxes.
//!
//! Each module imports only from those below it in `docs/architecture.md`.

#![forbid(unsafe_code)]

pub mod api;
pub mod cli;
pub mod client;
pub mod config;
pub mod console;
pub mod definitions;
pub mod egress;
pub mod engine;
pub mod hooks;
pub mod image;
pub mod log;
pub mod mcp;
pub mod model;
pub mod python;
pub mod runner;
pub mod sandbox;
pub mod select;
pub mod service;
pub mod store;
pub mod template;
pub mod text;
pub mod updates;
pub mod web;
