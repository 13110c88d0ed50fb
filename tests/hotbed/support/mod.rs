//! What the tests share: a service of their own, its callers, and the servers that they start.

pub mod cluster;
pub mod engine_proxy;
pub mod harness;
pub mod http;
pub mod servers;
