//! The reasons why the exchange with the guest can end before the job is complete.

use crate::guest::link::LinkError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Interruption {
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the caller left before its inputs were in")]
    CallerGone,
    #[error("the caller's inputs came too slowly")]
    SlowInputs,
}

pub const OUT_OF_TURN: Interruption = Interruption::Link(LinkError::Violation("it spoke out of turn"));
