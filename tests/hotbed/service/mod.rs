//! The service on one machine: its API, its store and its life.

mod access;
mod api;
mod connections;
mod deletion;
mod deploy;
mod engine;
mod insights;
mod lifecycle;
mod load;
mod log;
mod storage;
mod upgrade;
