//! Media types and header names that the API and its clients share.

/// The media type of a run request that is followed by the bytes of its inputs.
pub const RUN_WITH_INPUTS: &str = "application/vnd.hotbed.run";
pub const EVENT_STREAM: &str = "text/event-stream";
pub const KEY_HEADER: &str = "Idempotency-Key";
