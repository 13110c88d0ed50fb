//! The service's side of one sandbox: its description, and the protocol spoken with the Python guest inside it.
//!
//! The guest itself is in `images/guest`. The `sandboxes` module starts sandboxes and keeps them warm.

mod confinement;
pub mod frame;
mod layout;
pub mod link;
pub mod protocol;
mod sandbox;
pub mod setup;
mod spec;
mod tunnels;

pub use confinement::Confinement;
pub use layout::{HOME_ARCHIVE, HOOK_HOME, SERVICE_ENDPOINT};
pub use sandbox::{EndCause, Instance, MemoryAlarm, Sandbox, Scratch};
pub use setup::NODE;
pub use spec::{Caps, HookOptions, MountedInput, Spec};
pub use tunnels::Endpoint;
