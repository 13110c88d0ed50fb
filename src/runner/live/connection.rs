//! One request's tunnel. Each frame is a big-endian `u32` length, followed by a `u8` kind and the payload.
//!
//! The service sends a request first. Nothing that comes back is trusted.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use futures_util::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::io::{DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::guest::link::Channel;
use crate::guest::protocol::Ended;
use crate::model::{Code, DiskChange, DiskEntry, Name, Problem, Size, TerminalSize};
use crate::python::Cell;

const MESSAGE: u8 = 0;
const DATA: u8 = 1;
const STDERR: u8 = 2;
const CHUNK_BYTES: usize = 64 << 10;
/// Room for a cell's displays, as JSON within JSON.
const MAX_FRAME_BYTES: usize = 48 << 20;
const MAX_QUOTED_CHARACTERS: usize = 1000;

// These are Linux's error numbers, because the sandbox runs Linux even if the service does not.
const EPERM: i32 = 1;
const ENOENT: i32 = 2;
const EAGAIN: i32 = 11;
const ENOMEM: i32 = 12;
const EACCES: i32 = 13;
const EEXIST: i32 = 17;
const ENOSPC: i32 = 28;
const EROFS: i32 = 30;

/// A `DiskRequest` is a request too. This is not `Debug`, since it holds secrets.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Request<'a> {
    Command(ProcessRequest<'a>),
    /// Has a shell started for a command like this one. It gets no answer, and a `Command` follows.
    StandBy(ProcessRequest<'a>),
    Cell(ProcessRequest<'a>),
    /// Without a number, the run's attendant stops it as it would at the time cap.
    Signal {
        pid: u32,
        attendant: u32,
        number: Option<u8>,
    },
    Read {
        path: &'a str,
    },
    /// The content follows, and then `close`.
    Write {
        path: &'a str,
        labels: &'a BTreeMap<String, String>,
    },
    Watch {
        path: &'a str,
        is_recursive: bool,
    },
    /// The requests from here on follow another one.
    Changes {
        seconds: f64,
    },
    Resize(TerminalSize),
    Close,
}

impl<'a> Request<'a> {
    pub fn stand_by_after(command: ProcessRequest<'a>) -> Self {
        Self::StandBy(ProcessRequest { code: "", stdin: None, terminal: None, ..command })
    }
}

#[derive(Serialize)]
pub struct ProcessRequest<'a> {
    pub run: &'a Name,
    pub code: &'a str,
    pub cells: Vec<Cell>,
    pub folder: Option<&'a str>,
    pub variables: BTreeMap<&'a str, String>,
    pub stdin: Option<&'a str>,
    pub keeps_stdin_open: bool,
    pub terminal: Option<TerminalSize>,
    pub seconds: f64,
    pub storage_bytes: Size,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Report {
    Started { pid: u32, attendant: u32 },
    Ended(Box<Ended>),
    Entries { entries: Vec<DiskEntry> },
    Changes { changes: Vec<DiskChange> },
    Done,
    Refused { errno: i32, message: String },
}

pub enum Incoming {
    Report(Report),
    /// A file's content comes as stdout.
    Data(Channel, Bytes),
}

pub struct Connection {
    pub sender: Sender,
    pub receiver: Receiver,
}

pub struct Sender(FramedWrite<WriteHalf<DuplexStream>, LengthDelimitedCodec>);

pub struct Receiver {
    frames: FramedRead<ReadHalf<DuplexStream>, LengthDelimitedCodec>,
    _place: Option<OwnedSemaphorePermit>,
}

impl Connection {
    /// Also returns the stream that a tunnel must carry.
    pub fn new() -> (Self, DuplexStream) {
        let (ours, theirs) = tokio::io::duplex(4 * CHUNK_BYTES);
        let (reading, writing) = tokio::io::split(ours);
        let mut codec = LengthDelimitedCodec::builder();
        codec.max_frame_length(MAX_FRAME_BYTES);
        let receiver = Receiver { frames: codec.new_read(reading), _place: None };
        (Self { sender: Sender(codec.new_write(writing)), receiver }, theirs)
    }

    /// The place is held for as long as the receiver.
    pub fn holding(mut self, place: OwnedSemaphorePermit) -> Self {
        self.receiver._place = Some(place);
        self
    }

    pub async fn ask(&mut self, request: &impl Serialize) -> Result<Report, Problem> {
        self.sender.send(request).await?;
        self.receiver.next_report().await
    }
}

impl Sender {
    pub async fn send(&mut self, request: &impl Serialize) -> Result<(), Problem> {
        let mut frame = vec![MESSAGE];
        serde_json::to_writer(&mut frame, request).expect("a request is plain data");
        self.0.send(Bytes::from(frame)).await.map_err(|_| has_gone())
    }

    pub async fn send_data(&mut self, data: &[u8]) -> Result<(), Problem> {
        for chunk in data.chunks(CHUNK_BYTES) {
            self.0.send(Bytes::from([&[DATA], chunk].concat())).await.map_err(|_| has_gone())?;
        }
        Ok(())
    }
}

impl Receiver {
    /// This is cancel-safe. A refusal is an error, whose message may hold a secret.
    pub async fn next(&mut self) -> Result<Incoming, Problem> {
        let mut frame = self.frames.next().await.and_then(Result::ok).ok_or_else(has_gone)?.freeze();
        match frame.try_get_u8() {
            Ok(DATA) => Ok(Incoming::Data(Channel::Stdout, frame)),
            Ok(STDERR) => Ok(Incoming::Data(Channel::Stderr, frame)),
            _ => match serde_json::from_slice(&frame).map_err(|_| has_gone())? {
                Report::Refused { errno, message } => Err(refusal(errno, format!("{message:.MAX_QUOTED_CHARACTERS$}"))),
                report => Ok(Incoming::Report(report)),
            },
        }
    }

    pub async fn next_report(&mut self) -> Result<Report, Problem> {
        match self.next().await? {
            Incoming::Report(report) => Ok(report),
            Incoming::Data(..) => Err(has_gone()),
        }
    }
}

/// For a tunnel that has closed early, or has brought something that makes no sense.
pub fn has_gone() -> Problem {
    let hint = "The session may have been paused or closed, or may have run out of memory or processes.";
    Problem::new(Code::SandboxFailed, "the live session's sandbox did not answer", hint)
}

fn refusal(errno: i32, message: String) -> Problem {
    let (code, hint) = match errno {
        ENOENT => (Code::NotFound, "Check the path. A relative one starts in /home/user."),
        EEXIST => (Code::Conflict, "Use another path."),
        EPERM | EACCES | EROFS => (Code::Forbidden, "There is no root. Write below /home/user, /workspace or /tmp."),
        ENOSPC => (Code::TooLarge, "The session has reached its storage cap. Remove some files."),
        EAGAIN | ENOMEM => (Code::LimitExceeded, "The session has reached its cap on processes or memory. End some."),
        _ => (Code::InvalidInput, "Check the path."),
    };
    Problem::new(code, message, hint)
}
