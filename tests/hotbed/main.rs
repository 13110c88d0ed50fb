//! Drives the built binary against the real engine. Each test has a state folder, and so a service, of its own.

mod bad_input;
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
