//! The service's log. Logging never waits and never fails: a line that cannot be written is dropped and counted.
//!
//! If logging could block, a stalled reader of the log would stop the threads that enforce runs' time limits.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const WAITING_LINES: usize = 4096;
const LAST_LINES_WAIT: Duration = Duration::from_secs(1);

static DROPPED_LINES: AtomicU64 = AtomicU64::new(0);

enum Message {
    Line(Vec<u8>),
    /// The writer drops this sender when it gets to it, which signals that all earlier lines have been handled.
    Marker(SyncSender<()>),
}

/// A guard for the log. Dropping it waits briefly for the queued lines to be written.
pub struct Log(Lines);

#[derive(Clone)]
struct Lines(SyncSender<Message>);

/// Starts logging hotbed's own messages at `level`. Libraries log only warnings and errors, because bollard logs
/// request bodies at levels below INFO.
pub fn start(level: Level) -> Log {
    let (sender, receiver) = mpsc::sync_channel(WAITING_LINES);
    // Write through a duplicate descriptor, so that a stalled write does not hold the lock on stderr.
    let target = io::stderr().as_fd().try_clone_to_owned().map(File::from).ok();
    std::thread::spawn(move || write_lines(&receiver, target));

    let lines = Lines(sender.clone());
    let filter = Targets::new().with_target("hotbed", level).with_default(Level::WARN);
    let log = tracing_subscriber::fmt().with_writer(move || lines.clone()).with_target(false);
    match io::stderr().is_terminal() {
        true => log.finish().with(filter).init(),
        false => log.json().flatten_event(true).finish().with(filter).init(),
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "a task panicked")));
    Log(Lines(sender))
}

pub fn dropped_lines() -> u64 {
    DROPPED_LINES.load(Ordering::Relaxed)
}

fn write_lines(messages: &Receiver<Message>, mut target: Option<File>) {
    let mut reported = 0;
    for message in messages {
        let line = match message {
            Message::Line(line) => line,
            Message::Marker(sender) => {
                drop(sender);
                continue;
            }
        };
        if target.as_mut().is_none_or(|target| target.write_all(&line).is_err()) {
            DROPPED_LINES.fetch_add(1, Ordering::Relaxed);
        } else if let dropped @ 1.. = dropped_lines() - reported {
            reported += dropped;
            tracing::warn!(dropped, "the log could not take some lines");
        }
    }
}

/// Each write is one whole line.
impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.0.try_send(Message::Line(line.to_vec())).is_err() {
            DROPPED_LINES.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let (marker, reached) = mpsc::sync_channel(0);
        if self.0.0.try_send(Message::Marker(marker)).is_ok() {
            let _ = reached.recv_timeout(LAST_LINES_WAIT);
        }
    }
}
