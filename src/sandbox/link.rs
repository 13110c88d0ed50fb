//! The service's end of the stream to a guest. Nothing that arrives on it is trusted.
//!
//! A frame is a big-endian `u32` length, a `u8` kind, a `u16` channel and a payload. Messages are JSON, on
//! channel 0. Data costs its sender credit on its channel, which the receiver gives back once it has passed
//! the data on, so a channel whose reader has stalled holds up no other.

use std::pin::Pin;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use super::protocol::FromGuest;
use crate::engine::Pipes;

/// Each channel's credit at the start of a job.
const WINDOW_BYTES: i64 = 4 << 20;
/// What is left in a pipe when a run ends is sent without credit.
const OVERDRAFT_BYTES: i64 = 2 << 20;
/// So that the window bounds the number of frames too.
const MIN_COST_BYTES: usize = 1024;
const MAX_INCOMING_BYTES: usize = 8 << 20;
const MAX_OUTGOING_BYTES: usize = 256 << 20;
const HEADER_BYTES: usize = 3;
pub const CHUNK_BYTES: usize = 256 << 10;
/// How long a guest may leave the service waiting while it moves files.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);

const MESSAGE: u8 = 0;
const DATA: u8 = 1;
const CREDIT: u8 = 2;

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
    /// There is room for more input.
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
    outgoing: FramedWrite<Pin<Box<dyn AsyncWrite + Send>>, LengthDelimitedCodec>,
    input_credit: i64,
    /// By channel: what the guest has spent and not got back, and how much of that is due to it.
    spent: [i64; 4],
    due: [i64; 4],
}

pub fn cost(data: &[u8]) -> i64 {
    data.len().max(MIN_COST_BYTES) as i64
}

impl Link {
    pub fn new(pipes: Pipes) -> Self {
        let codec = |most| LengthDelimitedCodec::builder().max_frame_length(most).new_codec();
        let mut outgoing = FramedWrite::new(pipes.stdin, codec(MAX_OUTGOING_BYTES));
        outgoing.set_backpressure_boundary(CHUNK_BYTES);
        let incoming = FramedRead::new(pipes.stdout, codec(MAX_INCOMING_BYTES));
        Self { incoming, outgoing, input_credit: WINDOW_BYTES, spent: [0; 4], due: [0; 4] }
    }

    pub fn renew_credit(&mut self) {
        (self.input_credit, self.spent, self.due) = (WINDOW_BYTES, [0; 4], [0; 4]);
    }

    /// Loses nothing if it is cancelled.
    pub async fn receive(&mut self) -> Result<Incoming, LinkError> {
        let mut frame = self.incoming.next().await.ok_or(LinkError::Closed)??.freeze();
        if frame.len() < HEADER_BYTES {
            return Err(LinkError::Violation("a frame has no header"));
        }
        let (kind, channel) = (frame.get_u8(), frame.get_u16());
        let channel = [Channel::Stdout, Channel::Stderr, Channel::Files].into_iter().find(|&c| c as u16 == channel);
        match (kind, channel) {
            (MESSAGE, None) => serde_json::from_slice(&frame)
                .map(Incoming::Message)
                .map_err(|_| LinkError::Violation("a message is malformed")),
            (DATA, Some(channel)) if !frame.is_empty() => {
                self.spent[channel as usize] += cost(&frame);
                if self.spent[channel as usize] > WINDOW_BYTES + OVERDRAFT_BYTES {
                    return Err(LinkError::Violation("it sent more than its credit"));
                }
                Ok(Incoming::Data(channel, frame))
            }
            (CREDIT, Some(Channel::Files)) if frame.len() == 4 => {
                let granted = i64::from(frame.get_u32());
                self.input_credit += granted;
                if granted == 0 || self.input_credit > WINDOW_BYTES {
                    return Err(LinkError::Violation("it gave back credit that was not spent"));
                }
                Ok(Incoming::Credit)
            }
            _ => Err(LinkError::Violation("a frame is of no known kind")),
        }
    }

    pub async fn receive_soon(&mut self) -> Result<Incoming, LinkError> {
        tokio::time::timeout(STALL_TIMEOUT, self.receive()).await.map_err(|_| LinkError::Stalled)?
    }

    /// Queues a message until the next flush.
    pub async fn send(&mut self, message: &impl Serialize) -> Result<(), LinkError> {
        self.queue(MESSAGE, 0, &serde_json::to_vec(message).expect("messages are plain data")).await
    }

    pub fn can_send_input(&self) -> bool {
        self.input_credit > 0
    }

    pub async fn send_input(&mut self, data: &[u8]) -> Result<(), LinkError> {
        self.input_credit -= cost(data);
        self.queue(DATA, Channel::Files as u16, data).await
    }

    /// Gives credit back, in few and large steps.
    pub async fn repay(&mut self, channel: Channel, cost: i64) -> Result<(), LinkError> {
        let index = channel as usize;
        self.due[index] += cost;
        if self.due[index] >= WINDOW_BYTES / 4 {
            let due = std::mem::take(&mut self.due[index]);
            self.spent[index] -= due;
            self.queue(CREDIT, channel as u16, &(due as u32).to_be_bytes()).await?;
            self.flush().await?;
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<(), LinkError> {
        let flushed = SinkExt::<Bytes>::flush(&mut self.outgoing);
        Ok(tokio::time::timeout(STALL_TIMEOUT, flushed).await.map_err(|_| LinkError::Stalled)??)
    }

    async fn queue(&mut self, kind: u8, channel: u16, payload: &[u8]) -> Result<(), LinkError> {
        let mut frame = BytesMut::with_capacity(HEADER_BYTES + payload.len());
        frame.put_u8(kind);
        frame.put_u16(channel);
        frame.put_slice(payload);
        let fed = self.outgoing.feed(frame.freeze());
        Ok(tokio::time::timeout(STALL_TIMEOUT, fed).await.map_err(|_| LinkError::Stalled)??)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
        [&((payload.len() + HEADER_BYTES) as u32).to_be_bytes()[..], &[kind], &channel.to_be_bytes(), payload].concat()
    }

    /// A link to a guest that says this and then goes.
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
