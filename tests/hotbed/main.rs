//! Drives the built binary against the real engine. Each test has a state folder, and so a service, of its own.

mod apply;
mod bad_input;
mod builds;
mod caps;
mod engine;
mod engine_proxy;
mod files;
mod harness;
mod hints;
mod isolation;
mod libraries;
mod lifecycle;
mod output;
mod parity;
mod secrets;
mod selection;
mod servers;
mod shipped;
mod snippets;
