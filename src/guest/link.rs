//! The service's end of the stream to a guest. Nothing that arrives on it is trusted.
//!
//! Each channel has credit-based flow control. Sending data uses up credit, which the receiver returns once it has
//! passed the data on. So a channel whose reader has stalled does not block the others.

use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio_util::codec::{BytesCodec, FramedRead, FramedWrite, LengthDelimitedCodec};

pub use super::frame::cost;
use super::frame::{Frame, Kind};
use super::protocol::FromGuest;
use super::tunnels::{self, Tunnels};
use crate::engine::Pipes;

/// Each channel's credit at the start of a job.
pub(super) const WINDOW_BYTES: usize = 4 << 20;
/// How far the guest may exceed its credit. When a run ends, it sends what is left in the pipes without credit.
const OVERDRAFT_BYTES: usize = 2 << 20;
const MAX_INCOMING_BYTES: usize = 8 << 20;
pub const CHUNK_BYTES: usize = 256 << 10;
/// How long a guest may leave the service waiting while it moves files.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Stdout = 1,
    Stderr = 2,
    Files = 3,
}

#[derive(Debug)]
pub enum Incoming {
    Message(FromGuest),
    Data(Channel, Bytes),
    /// The guest has returned credit, so more input can be sent.
    Credit,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the sandbox went away")]
    Closed,
    #[error("the stream to the sandbox broke: {0}")]
    Broken(#[from] std::io::Error),
    #[error("the sandbox stopped answering")]
    Stalled,
    #[error("the sandbox broke the protocol: {0}")]
    Violation(&'static str),
}

pub struct Link {
    incoming: FramedRead<Pin<Box<dyn AsyncBufRead + Send>>, LengthDelimitedCodec>,
    outgoing: FramedWrite<Pin<Box<dyn AsyncWrite + Send>>, BytesCodec>,
    pub tunnels: Tunnels,
    /// The credit that the service has used to send input files, and not yet got back.
    input_spent: usize,
    /// By channel number, the credit that the guest has used and not yet got back. Channel 0, for messages, uses none.
    spent: [usize; 4],
    /// By channel, the part of `spent` whose data has been passed on, and which is waiting to be returned.
    due: [usize; 4],
}

impl Link {
    pub fn new(pipes: Pipes) -> Self {
        let outgoing = FramedWrite::new(pipes.stdin, BytesCodec::new());
        let incoming = LengthDelimitedCodec::builder().max_frame_length(MAX_INCOMING_BYTES).new_read(pipes.stdout);
        Self { incoming, outgoing, tunnels: Tunnels::default(), input_spent: 0, spent: [0; 4], due: [0; 4] }
    }

    pub fn renew_credit(&mut self) {
        self.input_spent = 0;
        self.spent = [0; 4];
        self.due = [0; 4];
    }

    /// Waits for the next frame that is not for a tunnel. Meanwhile it serves the tunnels and sends queued frames,
    /// because only reading or only writing could deadlock with the guest. This is cancel-safe.
    pub async fn receive(&mut self) -> Result<Incoming, LinkError> {
        loop {
            let unsent = self.outgoing.write_buffer().len();
            tokio::select! {
                biased;
                flushed = SinkExt::<Bytes>::flush(&mut self.outgoing), if unsent > 0 => flushed?,
                frame = self.tunnels.next(), if unsent < CHUNK_BYTES => self.queue(frame.kind, frame.channel, &frame.payload)?,
                bytes = self.incoming.next() => match Frame::decode(bytes.ok_or(LinkError::Closed)??.freeze()) {
                    None => return Err(LinkError::Violation("a frame is of no known kind")),
                    Some(frame) if frame.channel < tunnels::FIRST_CHANNEL => return self.interpret(frame),
                    Some(frame) => self.tunnels.take(frame).map_err(LinkError::Violation)?,
                },
            }
        }
    }

    fn interpret(&mut self, Frame { kind, channel, payload }: Frame) -> Result<Incoming, LinkError> {
        let channel = [Channel::Stdout, Channel::Stderr, Channel::Files].into_iter().find(|&c| c as u16 == channel);
        match (kind, channel) {
            (Kind::Message, None) => serde_json::from_slice(&payload)
                .map(Incoming::Message)
                .map_err(|_| LinkError::Violation("a message is malformed")),
            (Kind::Data, Some(channel)) if !payload.is_empty() => {
                self.spent[channel as usize] += cost(&payload);
                if self.spent[channel as usize] > WINDOW_BYTES + OVERDRAFT_BYTES {
                    return Err(LinkError::Violation("it sent more than its credit"));
                }
                Ok(Incoming::Data(channel, payload))
            }
            (Kind::Credit, Some(Channel::Files)) => {
                let granted = Frame::number(&payload).filter(|&granted| granted <= self.input_spent);
                self.input_spent -= granted.ok_or(LinkError::Violation("it gave back credit that was not spent"))?;
                Ok(Incoming::Credit)
            }
            _ => Err(LinkError::Violation("a frame is of no known kind")),
        }
    }

    pub async fn receive_or_time_out(&mut self) -> Result<Incoming, LinkError> {
        tokio::time::timeout(STALL_TIMEOUT, self.receive()).await.map_err(|_| LinkError::Stalled)?
    }

    /// Queues a message until the next `receive`.
    pub fn send(&mut self, message: &impl Serialize) -> Result<(), LinkError> {
        self.queue(Kind::Message, 0, &serde_json::to_vec(message).expect("messages are plain data"))
    }

    pub fn can_send_input(&self) -> bool {
        self.input_spent < WINDOW_BYTES
    }

    pub async fn send_input(&mut self, data: &[u8]) -> Result<(), LinkError> {
        self.input_spent += cost(data);
        self.queue(Kind::Data, Channel::Files as u16, data)?;
        if self.outgoing.write_buffer().len() >= CHUNK_BYTES {
            let flushed = tokio::time::timeout(STALL_TIMEOUT, SinkExt::<Bytes>::flush(&mut self.outgoing));
            flushed.await.map_err(|_| LinkError::Stalled)??;
        }
        Ok(())
    }

    /// Returns credit to the guest, in batches of at least a quarter of the window.
    pub fn repay(&mut self, channel: Channel, cost: usize) -> Result<(), LinkError> {
        let index = channel as usize;
        self.due[index] += cost;
        if self.due[index] >= WINDOW_BYTES / 4 {
            let due = std::mem::take(&mut self.due[index]);
            self.spent[index] -= due;
            self.queue(Kind::Credit, channel as u16, &Frame::credit(due))?;
        }
        Ok(())
    }

    fn queue(&mut self, kind: Kind, channel: u16, payload: &[u8]) -> Result<(), LinkError> {
        Ok(Frame::encode(kind, channel, payload, self.outgoing.write_buffer_mut())?)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::guest::frame::HEADER_BYTES;

    const MESSAGE: u8 = Kind::Message as u8;
    const DATA: u8 = Kind::Data as u8;
    const CREDIT: u8 = Kind::Credit as u8;

    pub fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
        [&((payload.len() + HEADER_BYTES) as u32).to_be_bytes()[..], &[kind], &channel.to_be_bytes(), payload].concat()
    }

    /// A link to a fake guest that sends these bytes and then closes the stream.
    pub fn link_to(script: Vec<u8>) -> Link {
        Link::new(Pipes { stdin: Box::pin(tokio::io::sink()), stdout: Box::pin(std::io::Cursor::new(script)) })
    }

    #[tokio::test]
    async fn a_guest_that_breaks_the_format_is_refused() {
        let scripts = [
            u32::MAX.to_be_bytes().to_vec(),
            vec![0, 0, 0, 1, 0],
            frame(9, 1, b"x"),
            frame(DATA, 77, b"x"),
            frame(Kind::Open as u8, 77, &[0, 0]),
            frame(DATA, 1, b""),
            frame(MESSAGE, 0, b"{"),
            frame(MESSAGE, 0, br#"{"type": "file", "path": "../../etc/passwd", "size": 1}"#),
            frame(CREDIT, 3, &1u32.to_be_bytes()),
            frame(DATA, 1, b"x").repeat(10_000),
        ];
        for script in scripts {
            let mut link = link_to(script);
            let error = loop {
                if let Err(error) = link.receive().await {
                    break error;
                }
            };
            assert!(matches!(error, LinkError::Violation(_) | LinkError::Broken(_)), "{error}");
        }
    }
}
