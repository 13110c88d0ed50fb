//! Drives the built binary against the real engine. Each test has a state folder, and so a service, of its own.

#[cfg(feature = "cluster")]
mod clusters;
mod definitions;
mod events;
mod runs;
mod service;
mod support;
