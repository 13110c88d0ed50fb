//! Drives the built binary against the real engine. Each test has a state folder, and so a service, of its own.

mod access;
mod actions;
mod api;
mod apply;
mod bad_input;
mod builds;
mod caps;
#[cfg(feature = "cluster")]
mod chart;
mod cluster;
mod connections;
mod deletion;
mod deploy;
mod engine;
mod engine_proxy;
mod files;
mod guards;
mod habits;
mod harness;
mod hints;
mod hook_examples;
mod hook_homes;
mod hooks;
mod hostile;
mod http;
mod isolation;
mod libraries;
mod lifecycle;
mod load;
mod log;
mod network;
mod output;
mod parity;
#[cfg(feature = "cluster")]
mod pods;
#[cfg(feature = "cluster")]
mod replicas;
mod secrets;
mod selection;
mod servers;
mod sessions;
mod shipped;
mod snippets;
mod storage;
#[cfg(feature = "cluster")]
mod stores;
mod upgrade;
mod withheld;
