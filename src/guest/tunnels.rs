//! Carries a run's network connections between the guest and `egress`. Each is a tunnel with its own channel on the
//! link. In a live session, the service opens tunnels too, which is called dialling.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::frame::{Frame, Kind, cost};
use crate::egress::{ConnectError, Egress, Listener, Rule};

pub const FIRST_CHANNEL: u16 = 16;
pub const FIRST_DIALLED_CHANNEL: u16 = 0x8000;
/// A live session allows far fewer at once, so only a guest that never closes them gets here.
const MAX_DIALLED: usize = 1024;
/// The flow-control credit of each direction of a tunnel.
pub const WINDOW_BYTES: usize = 256 << 10;
pub const MAX_TUNNELS: usize = 128;
const CHUNK_BYTES: usize = 64 << 10;
/// How long a closed tunnel gets to deliver the last data that the run sent.
const LINGER: Duration = Duration::from_secs(5);

/// Serves the connections that a job makes to the service itself.
pub trait Endpoint: Send + Sync {
    fn serve(self: Arc<Self>, connection: DuplexStream) -> BoxFuture<'static, ()>;

    /// What went wrong last, if the job has no other way to find out.
    fn last_failure(&self) -> Option<String> {
        None
    }

    /// If it is a package index.
    fn fetched_packages(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The open tunnels of a sandbox. The default value has no listeners, so any tunnel frame is a protocol violation.
pub struct Tunnels {
    listeners: Vec<Listener>,
    /// Serves the listener whose number comes right after those of `listeners`.
    pub endpoint: Option<Arc<dyn Endpoint>>,
    egress: Arc<Egress>,
    open: HashMap<u16, Tunnel>,
    last_dialled: u16,
    /// Limits the number of tunnels, including closed ones that are still lingering.
    room: Arc<Semaphore>,
    /// Frames for the guest. The channel is unbounded, but flow control limits how many there can be.
    outbox: (mpsc::UnboundedSender<Frame>, mpsc::UnboundedReceiver<Frame>),
}

struct Tunnel {
    /// Carries data from the run to the remote end. None once the run has shut down its sending side.
    outward: Option<mpsc::UnboundedSender<Bytes>>,
    is_inward_open: bool,
    spent_by_guest: usize,
    pump: Arc<Pump>,
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.pump.credit.close();
        self.pump.closed.cancel();
    }
}

impl Default for Tunnels {
    fn default() -> Self {
        Self::new(&Rule::default())
    }
}

impl Tunnels {
    pub fn new(rule: &Rule) -> Self {
        Self {
            listeners: rule.listeners(),
            endpoint: None,
            egress: Egress::new(rule.clone()),
            open: HashMap::new(),
            last_dialled: 0,
            room: Arc::new(Semaphore::new(2 * MAX_TUNNELS)),
            outbox: mpsc::unbounded_channel(),
        }
    }

    pub fn take_connect_error(&self) -> Option<ConnectError> {
        self.egress.take_connect_error()
    }

    /// Handles a frame from the guest. The error describes the protocol violation.
    pub fn take(&mut self, Frame { kind, channel, payload }: Frame) -> Result<(), &'static str> {
        let Some(tunnel) = self.open.get_mut(&channel) else {
            return match kind {
                Kind::Open if channel >= FIRST_DIALLED_CHANNEL => Err("it opened a tunnel of the service's"),
                _ if channel >= FIRST_DIALLED_CHANNEL => Ok(()),
                Kind::Open => self.start(channel, &payload),
                _ if self.listeners.is_empty() && self.endpoint.is_none() => Err("it has no network"),
                // The service closed the tunnel while this frame was in flight.
                _ => Ok(()),
            };
        };
        match (kind, &tunnel.outward) {
            (Kind::Data, Some(outward)) if tunnel.spent_by_guest < WINDOW_BYTES && payload.len() <= WINDOW_BYTES => {
                tunnel.spent_by_guest += cost(&payload);
                // The payload is copied, because it would otherwise keep the link's whole read buffer alive.
                let _ = outward.send(Bytes::copy_from_slice(&payload));
            }
            (Kind::Credit, _) => {
                let granted = Frame::number(&payload)
                    .filter(|granted| tunnel.pump.credit.available_permits() + granted <= WINDOW_BYTES);
                tunnel.pump.credit.add_permits(granted.ok_or("it gave back credit that was not spent")?);
            }
            (Kind::Shut, _) if tunnel.is_inward_open => tunnel.outward = None,
            (Kind::Shut | Kind::Reset, _) => drop(self.open.remove(&channel)),
            _ => return Err("a tunnel's frame is out of turn, or past its credit"),
        }
        Ok(())
    }

    /// The next frame for the guest. This is cancel-safe.
    pub async fn next(&mut self) -> Frame {
        loop {
            let frame = self.outbox.1.recv().await.expect("a sender is kept beside it");
            let Some(tunnel) = self.open.get_mut(&frame.channel) else { continue };
            match frame.kind {
                Kind::Credit => {
                    tunnel.spent_by_guest =
                        tunnel.spent_by_guest.saturating_sub(Frame::number(&frame.payload).unwrap_or(0));
                }
                Kind::Shut if tunnel.outward.is_some() => tunnel.is_inward_open = false,
                Kind::Shut | Kind::Reset => drop(self.open.remove(&frame.channel)),
                _ => {}
            }
            return frame;
        }
    }

    fn start(&mut self, channel: u16, payload: &[u8]) -> Result<(), &'static str> {
        let number = usize::from(payload.try_into().map_or(u16::MAX, u16::from_be_bytes));
        let (ours, theirs) = tokio::io::duplex(CHUNK_BYTES);
        let served = match (self.listeners.get(number), &self.endpoint) {
            (Some(listener), _) => self.egress.clone().serve(listener.clone(), theirs).boxed(),
            (None, Some(endpoint)) if number == self.listeners.len() => endpoint.clone().serve(theirs),
            _ => return Err("it has no such port"),
        };
        if self.open.keys().filter(|&&open| open < FIRST_DIALLED_CHANNEL).count() == MAX_TUNNELS {
            return Err("it opened too many tunnels");
        }
        match self.room.clone().try_acquire_owned() {
            Ok(place) => drop(tokio::spawn(self.carry(channel, ours, served).map(|()| drop(place)))),
            Err(_) => self.add(channel).0.send(Kind::Reset, Bytes::new()),
        }
        Ok(())
    }

    /// Opens a tunnel to the guest's supervisor, which is given the `opening`.
    pub fn dial(&mut self, stream: DuplexStream, opening: Bytes) {
        if self.open.len() >= MAX_DIALLED {
            return;
        }
        // A channel is reused as late as can be, since the task of its last tunnel may still linger.
        let numbers = (1..).map(|step| self.last_dialled.wrapping_add(step) | FIRST_DIALLED_CHANNEL);
        let channel = numbers.into_iter().find(|channel| !self.open.contains_key(channel)).expect("most are free");
        self.last_dialled = channel;
        let _ = self.outbox.0.send(Frame { kind: Kind::Open, channel, payload: opening });
        tokio::spawn(self.carry(channel, stream, async {}.boxed()));
    }

    fn add(&mut self, channel: u16) -> (Arc<Pump>, mpsc::UnboundedReceiver<Bytes>) {
        let (outward, sent) = mpsc::unbounded_channel();
        let credit = Semaphore::new(WINDOW_BYTES);
        let pump = Arc::new(Pump { channel, credit, closed: CancellationToken::new(), outbox: self.outbox.0.clone() });
        self.open.insert(
            channel,
            Tunnel { outward: Some(outward), is_inward_open: true, spent_by_guest: 0, pump: pump.clone() },
        );
        (pump, sent)
    }

    /// Adds a tunnel, and returns the work of moving its bytes to and from the stream.
    fn carry(&mut self, channel: u16, stream: DuplexStream, served: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        let (pump, sent) = self.add(channel);
        let (reading, writing) = tokio::io::split(stream);
        Box::pin(async move {
            let outward = async {
                let written = pump.outward(sent, writing).await;
                // Nobody reads any more, and the attendant must not wait for credit.
                if written.is_err() && channel >= FIRST_DIALLED_CHANNEL {
                    pump.send(Kind::Reset, Bytes::new());
                }
                written
            };
            let carried = async {
                // After a failed write, the reset is sent only once all data from the remote end has been passed on.
                if let (Err(_), (), ()) = tokio::join!(outward, pump.inward(reading), served) {
                    pump.send(Kind::Reset, Bytes::new());
                }
            };
            // All that an attendant has sent is delivered, however slowly it is read.
            let has_lingered = async {
                pump.closed.cancelled().await;
                tokio::time::sleep(LINGER).await;
            };
            tokio::select! {
                () = carried => {}
                () = has_lingered, if channel < FIRST_DIALLED_CHANNEL => {}
            }
        })
    }
}

/// Moves one tunnel's bytes, in a task of its own.
struct Pump {
    channel: u16,
    credit: Semaphore,
    closed: CancellationToken,
    outbox: mpsc::UnboundedSender<Frame>,
}

impl Pump {
    fn send(&self, kind: Kind, payload: Bytes) {
        let _ = self.outbox.send(Frame { kind, channel: self.channel, payload });
    }

    async fn outward(
        &self,
        mut sent: mpsc::UnboundedReceiver<Bytes>,
        mut writing: WriteHalf<DuplexStream>,
    ) -> std::io::Result<()> {
        let mut owed = 0;
        while let Some(data) = sent.recv().await {
            writing.write_all(&data).await?;
            owed += cost(&data);
            if owed >= WINDOW_BYTES / 4 {
                self.send(Kind::Credit, Frame::credit(std::mem::take(&mut owed)));
            }
        }
        writing.shutdown().await
    }

    async fn inward(&self, mut reading: ReadHalf<DuplexStream>) {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let data = tokio::select! {
                read = reading.read(&mut buffer) => Bytes::copy_from_slice(&buffer[..read.unwrap_or(0)]),
                () = self.closed.cancelled() => return,
            };
            if data.is_empty() {
                return self.send(Kind::Shut, data);
            }
            let Ok(spent) = self.credit.acquire_many(cost(&data) as u32).await else { return };
            spent.forget();
            self.send(Kind::Data, data);
        }
    }
}
