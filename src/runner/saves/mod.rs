//! Saves the session in a sandbox to the store, and restores one into another sandbox.
//!
//! After `save`, the guest sends the pickled variables, then `entries` for all that is on its disk, and `listed`. The
//! service answers with `fetch` for the files that it lacks, and the guest sends their content and `saved`.
//!
//! To restore, the service sends a job, `restore`, the files' content and the variables. The guest sends `restored`.
//!
//! The service never looks into the variables. They are unpickled only in a sandbox.

mod failure;
mod manifest;
mod restore;
mod save;

pub use failure::Failure;
pub use manifest::{Manifest, Place};
pub use restore::restore;
pub use save::{Draft, SaveLimits};
