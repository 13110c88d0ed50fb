//! The rules of hooks and actions: which of them apply to an event, the jobs that call them, and what their answers
//! mean.
//!
//! Nothing here has state or starts a sandbox. The `events` module makes the calls.

mod answer;
mod decision;
pub mod entry;
mod handler;
mod job;
mod language;
pub mod matcher;
mod schedule;
mod signature;
mod url;

pub use answer::{Answer, MAX_ANSWER_BYTES};
pub use decision::{judge, take_answer};
pub use handler::LoadedHandler;
pub use job::{folders_written_to, job, suits_waiting_node};
pub use language::language;
pub use schedule::Schedule;
pub use signature::{Proof, new_key};
pub use url::Endpoint;
