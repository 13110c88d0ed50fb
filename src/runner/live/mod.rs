//! The service's side of the protocol with a live session's attendants. Each request has a tunnel of its own, and an
//! attendant of its own in the sandbox.

mod connection;
mod pictures;
mod printed;
mod process;

pub use connection::{Connection, Incoming, Receiver, Report, Request, Sender, has_gone};
pub use printed::{Piece, Printed};
pub use process::{Ending, conclude, request_for};
