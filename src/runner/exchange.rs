//! The service's side of the protocol for one job: it sends the inputs, streams what is printed and receives the
//! outputs.

use std::io::ErrorKind;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::io::AsyncBufReadExt;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::caller::{Activity, ByteStream, Caller};
use super::capture::{Capture, KEPT_BYTES};
use super::input::Source;
use super::interruption::{Interruption, OUT_OF_TURN};
use super::job::{Job, Placement, Program};
use super::message::job_message;
use super::outcome::Outcome;
use super::outputs;
use super::verdict::Facts;
use crate::guest::link::{self, CHUNK_BYTES, Channel, Incoming, Link, LinkError, STALL_TIMEOUT};
use crate::guest::protocol::{FromGuest, ToGuest};
use crate::model::Status;
use crate::store::{PackWriter, StoreError};
use crate::updates::Update;

/// How long a guest has to confirm a stop before its whole sandbox is destroyed, outputs and all.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// The longest that a run may hold its slot while it waits for the inputs that its caller sends.
const INPUT_DEADLINE: Duration = Duration::from_secs(3600);
/// After this long, a run that waits for its caller's inputs counts as leaving the processors idle.
const INPUT_COUNTS_AS_WAITING: Duration = Duration::from_millis(200);

pub struct Exchange<'a> {
    link: &'a mut Link,
    job: &'a Job,
    placement: &'a Placement,
    pack: &'a mut PackWriter,
    caller: &'a mut Caller,
    slot: &'a dyn Activity,
    waited_for_inputs: Duration,
    stdout: Capture,
    stderr: Capture,
    outcome: Outcome,
    facts: Facts,
}

/// Returns a channel's flow-control credit when it is dropped, which happens once the caller has taken the text.
struct Receipt(mpsc::UnboundedSender<(Channel, usize)>, Channel, usize);

impl Drop for Receipt {
    fn drop(&mut self) {
        let _ = self.0.send((self.1, self.2));
    }
}

impl<'a> Exchange<'a> {
    pub fn new(
        link: &'a mut Link,
        job: &'a Job,
        placement: &'a Placement,
        pack: &'a mut PackWriter,
        caller: &'a mut Caller,
        slot: &'a dyn Activity,
    ) -> Self {
        Self {
            link,
            job,
            placement,
            pack,
            caller,
            slot,
            waited_for_inputs: Duration::ZERO,
            stdout: Capture::new(job.extras.answer_bytes.unwrap_or(KEPT_BYTES)),
            stderr: Capture::new(KEPT_BYTES),
            outcome: Outcome::default(),
            facts: Facts::default(),
        }
    }

    pub async fn converse(&mut self) -> Result<(), Interruption> {
        self.link.renew_credit();
        self.link.send(&ToGuest::Job(job_message(self.job, self.placement, self.slot.is_host_busy()).into()))?;
        let cancel = self.caller.cancel.clone();
        let mut time_left = self.placement.limits.timeout.0;
        let first = match cancel.run_until_cancelled(self.hand_over()).await.unwrap_or(Err(Interruption::CallerGone)) {
            // Any other sandbox is simply destroyed, but this one has a session's state.
            Err(cause @ (Interruption::CallerGone | Interruption::SlowInputs)) if self.job.has_process() => {
                self.facts.stopped_as = Some(Status::Cancelled);
                self.facts.had_slow_inputs = matches!(cause, Interruption::SlowInputs);
                self.link.send(&ToGuest::Stop { shows_stacks: false })?;
                time_left = STOP_GRACE;
                self.await_answer().await?
            }
            answer => answer?,
        };
        match first {
            FromGuest::Started => {
                let started = Instant::now();
                self.slot.set_waiting(false);
                let followed = self.follow(started + time_left).await;
                let quiet = Duration::from_micros(self.facts.ended.quiet_microseconds.into());
                self.outcome.duration_ms = (started.elapsed() + quiet).as_millis() as u64;
                followed?;
            }
            // The inputs did not fit, or did not all come.
            FromGuest::Ended(ended) if ended.breach.is_some() || self.facts.stopped_as.is_some() => {
                self.facts.ended = ended
            }
            _ => return Err(OUT_OF_TURN),
        }
        self.slot.set_waiting(false);
        let storage = self.placement.limits.storage;
        self.facts.done = Some(outputs::receive(self.link, self.job, storage, &mut self.outcome, self.pack).await?);
        Ok(())
    }

    /// Sends the job's inputs, and returns the guest's answer.
    async fn hand_over(&mut self) -> Result<FromGuest, Interruption> {
        let job = self.job;
        for input in &job.inputs {
            let mut own_bytes: Option<ByteStream> = match &input.source {
                Source::Held(_) | Source::Mounted => continue,
                Source::Folder => {
                    self.link.send(&ToGuest::Folder { path: &input.name })?;
                    continue;
                }
                Source::Given(bytes) => Some(Box::new(std::io::Cursor::new(bytes.clone()))),
                Source::Stored(slice) => Some(slice.open().await?),
                Source::Caller => None,
            };
            self.link.send(&ToGuest::File { path: &input.name, size: input.size })?;
            let mut digest = (job.history.is_some() && input.sha256.get().is_none()).then(Sha256::new);
            let mut missing = input.size;
            while missing > 0 {
                if self.link.can_send_input() {
                    missing -= self.forward_input(own_bytes.as_mut(), missing, digest.as_mut()).await?;
                } else if let Some(message) = self.next_answer().await? {
                    return Ok(message);
                }
            }
            if let Some(digest) = digest {
                input.sha256.get_or_init(|| hex::encode(digest.finalize()));
            }
        }
        if let Some(history) = job.history.as_ref().filter(|_| !job.inputs.is_empty()) {
            self.link
                .send(&ToGuest::Unchanged { names: history.unchanged(&self.placement.folders.input, &job.inputs) })?;
        }
        self.await_answer().await
    }

    async fn await_answer(&mut self) -> Result<FromGuest, Interruption> {
        loop {
            if let Some(message) = self.next_answer().await? {
                return Ok(message);
            }
        }
    }

    /// Sends one chunk of an input, from `own_bytes` or else from the caller's stream. Returns the number of bytes
    /// sent.
    async fn forward_input(
        &mut self,
        own_bytes: Option<&mut ByteStream>,
        missing: u64,
        digest: Option<&mut Sha256>,
    ) -> Result<u64, Interruption> {
        let is_stored = own_bytes.is_some();
        let bytes = own_bytes.unwrap_or(&mut self.caller.input_bytes);
        let asked = Instant::now();
        let patience = INPUT_COUNTS_AS_WAITING.saturating_sub(self.waited_for_inputs);
        if !is_stored && tokio::time::timeout(patience, bytes.fill_buf()).await.is_err() {
            self.slot.set_waiting(true);
        }
        let patience = STALL_TIMEOUT.min(INPUT_DEADLINE.saturating_sub(self.waited_for_inputs));
        let chunk = match tokio::time::timeout(patience, bytes.fill_buf()).await {
            Ok(Ok(available)) if !available.is_empty() => {
                &available[..available.len().min(missing.min(CHUNK_BYTES as u64) as usize)]
            }
            _ if is_stored => return Err(StoreError::File(ErrorKind::UnexpectedEof.into()).into()),
            Err(_) => return Err(Interruption::SlowInputs),
            Ok(Err(error)) if error.kind() == ErrorKind::TimedOut => return Err(Interruption::SlowInputs),
            Ok(_) => return Err(Interruption::CallerGone),
        };
        self.waited_for_inputs += asked.elapsed();
        let length = chunk.len();
        if let Some(digest) = digest {
            digest.update(chunk);
        }
        self.link.send_input(chunk).await?;
        bytes.consume(length);
        Ok(length as u64)
    }

    /// Returns None if the guest only sent credit.
    async fn next_answer(&mut self) -> Result<Option<FromGuest>, Interruption> {
        match self.link.receive_or_time_out().await? {
            Incoming::Credit => Ok(None),
            Incoming::Message(message) => Ok(Some(message)),
            Incoming::Data(..) => Err(OUT_OF_TURN),
        }
    }

    async fn follow(&mut self, deadline: Instant) -> Result<(), Interruption> {
        let (receipts, mut repaid) = mpsc::unbounded_channel();
        let mut alarm = std::pin::pin!(tokio::time::sleep_until(deadline));
        loop {
            let is_stopping = self.facts.stopped_as.is_some();
            let stop_as = tokio::select! {
                biased;
                () = &mut alarm => Status::TimedOut,
                () = self.caller.cancel.cancelled(), if !is_stopping => Status::Cancelled,
                Some((channel, cost)) = repaid.recv() => {
                    self.link.repay(channel, cost)?;
                    continue;
                }
                frame = self.link.receive() => match frame? {
                    Incoming::Data(channel @ (Channel::Stdout | Channel::Stderr), data) => {
                        let update = self.capture(channel, Some(&data));
                        self.caller.updates.send_with_receipt(update, Receipt(receipts.clone(), channel, link::cost(&data)));
                        continue;
                    }
                    Incoming::Message(FromGuest::Activity { is_waiting }) => {
                        self.slot.set_waiting(is_waiting);
                        continue;
                    }
                    Incoming::Message(FromGuest::Ended(ended)) => {
                        self.facts.ended = ended;
                        return Ok(());
                    }
                    _ => return Err(OUT_OF_TURN),
                },
            };
            if is_stopping {
                return Err(LinkError::Stalled.into());
            }
            self.facts.stopped_as = Some(stop_as);
            alarm.as_mut().reset(Instant::now() + STOP_GRACE);
            let is_in_session = self.job.history.is_some();
            let shows_stacks = match self.job.program {
                Program::Cell => stop_as == Status::TimedOut || is_in_session,
                Program::Shell => stop_as == Status::TimedOut && !is_in_session,
                _ => false,
            };
            self.link.send(&ToGuest::Stop { shows_stacks })?;
        }
    }

    /// `None` for `data` marks the end of the stream.
    fn capture(&mut self, channel: Channel, data: Option<&[u8]>) -> Update {
        match channel {
            Channel::Stderr => Update::Stderr(self.stderr.push(data, &self.job.mask)),
            _ => Update::Stdout(self.stdout.push(data, &self.job.mask)),
        }
    }

    pub fn finish(mut self) -> (Outcome, Facts) {
        for channel in [Channel::Stdout, Channel::Stderr] {
            let rest = self.capture(channel, None);
            if !matches!(&rest, Update::Stdout(text) | Update::Stderr(text) if text.is_empty()) {
                self.caller.updates.send(rest);
            }
        }
        let (stdout, is_stdout_cut) = self.stdout.into_text();
        let (stderr, is_stderr_cut) = self.stderr.into_text();
        (Outcome { stdout, stderr, truncated: is_stdout_cut || is_stderr_cut, ..self.outcome }, self.facts)
    }
}
