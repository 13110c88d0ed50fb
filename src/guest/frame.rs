//! The frames on the stream to and from a guest. Each is a big-endian `u32` length, followed by a `u8` kind, a `u16`
//! channel and the payload.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};

pub const HEADER_BYTES: usize = 3;
const MAX_OUTGOING_BYTES: usize = 256 << 20;
/// The least credit that a data frame costs, so that a window also limits the number of frames.
pub(super) const MIN_COST_BYTES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// JSON, on channel 0.
    Message,
    Data,
    /// Returns flow-control credit. The payload is a `u32` count of the bytes that the receiver has passed on.
    Credit,
    /// Opens a tunnel. The payload is the `u16` number of the listener that accepted the connection.
    Open,
    /// The end of the sender's data on a tunnel.
    Shut,
    /// The end of a tunnel in both directions.
    Reset,
}

#[derive(Debug)]
pub struct Frame {
    pub kind: Kind,
    pub channel: u16,
    pub payload: Bytes,
}

/// The flow-control credit that sending this data uses.
pub fn cost(data: &[u8]) -> usize {
    data.len().max(MIN_COST_BYTES)
}

impl Frame {
    pub fn decode(mut bytes: Bytes) -> Option<Self> {
        let kinds = [Kind::Message, Kind::Data, Kind::Credit, Kind::Open, Kind::Shut, Kind::Reset];
        let kind = *kinds.get(usize::from(bytes.try_get_u8().ok()?))?;
        let channel = bytes.try_get_u16().ok()?;
        Some(Self { kind, channel, payload: bytes })
    }

    /// Writes the frame and its length prefix directly into the stream's buffer, so that an input's bytes are copied
    /// only once.
    pub fn encode(kind: Kind, channel: u16, payload: &[u8], bytes: &mut BytesMut) -> io::Result<()> {
        if payload.len() > MAX_OUTGOING_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a frame is too large"));
        }
        bytes.put_u32((HEADER_BYTES + payload.len()) as u32);
        bytes.put_u8(kind as u8);
        bytes.put_u16(channel);
        bytes.put_slice(payload);
        Ok(())
    }

    pub fn credit(bytes: usize) -> Bytes {
        Bytes::copy_from_slice(&(bytes as u32).to_be_bytes())
    }

    /// Reads a credit's payload.
    pub fn number(payload: &[u8]) -> Option<usize> {
        Some(u32::from_be_bytes(payload.try_into().ok()?) as usize).filter(|&bytes| bytes > 0)
    }
}
