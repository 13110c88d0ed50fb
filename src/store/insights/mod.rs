//! What is kept beside the records so that admins can search them and sum them up.

mod index;
mod libraries;
mod refusals;
mod words;

pub(super) use index::{number_at, number_of};
pub(super) use refusals::UnwrittenRefusals;
pub(super) use words::query_for;
