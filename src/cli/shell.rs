//! `hotbed session shell`: a terminal in a live session.

use std::io::{IsTerminal, Read, Write};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use rustix::termios::{self, OptionalActions, Termios};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{SetOnce, mpsc};

use super::terminal::EscapeFilter;
use crate::client::{Audience, Client, Inputs};
use crate::model::{
    Duration, LiveRequest, Name, Problem, ProcessInput, ProcessOptions, Run, RunLanguage, RunRequest, TerminalSize,
    WhenTimeIsUp,
};
use crate::text;
use crate::updates::Update;

/// A little more than the usual time cap.
const LIFETIME: Duration = Duration::seconds(20 * 60);
const USUAL_SIZE: TerminalSize = TerminalSize { columns: 80, rows: 24 };
const END_OF_INPUT: &[u8] = b"\x04";
const REPEAT_END_EVERY: std::time::Duration = std::time::Duration::from_millis(500);

/// Shows what the shell prints.
struct Screen {
    pid: SetOnce<u32>,
    filter: Mutex<EscapeFilter>,
}

impl Audience for Screen {
    fn update(&self, update: Update) {
        match update {
            Update::Started(pid) => drop(self.pid.set(pid)),
            Update::StdoutBase64(digits) => self.update(Update::Stdout(text::from_base64(&digits))),
            Update::Stdout(text) => {
                let mut stdout = std::io::stdout().lock();
                let _ =
                    stdout.write_all(self.filter.lock().unwrap().push(&text).as_bytes()).and_then(|()| stdout.flush());
            }
            _ => {}
        }
    }
}

/// Passes each key on as it is typed, until it is dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Option<Self> {
        let before = termios::tcgetattr(std::io::stdin()).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &self.0);
    }
}

/// The caller's own session is opened or resumed if need be. An agent's must be running.
pub async fn run(client: &Client, chat: Name, agent: Option<Name>) -> Result<Run, Problem> {
    let live = format!("sessions/{chat}/live");
    if agent.is_none() {
        let is_new = client.get::<serde_json::Value>(&live).await.is_err();
        let when_time_is_up = is_new.then_some(WhenTimeIsUp::Pause);
        let request = LiveRequest { lifetime: Some(LIFETIME), when_time_is_up, ..LiveRequest::default() };
        client.send(|| client.request(Method::PUT, &live).json(&request)).await?;
    }
    let request = RunRequest {
        code: Some("exec bash -i -l".to_owned()),
        language: RunLanguage::Bash,
        chat: Some(chat),
        keep_state: true,
        process: Some(ProcessOptions {
            terminal: Some(terminal_size()),
            variables: [("TERM".to_owned(), "xterm-256color".to_owned())].into(),
            agent: agent.clone(),
            ..ProcessOptions::default()
        }),
        ..RunRequest::default()
    };
    let screen = Arc::new(Screen { pid: SetOnce::new(), filter: EscapeFilter::for_full_screen().into() });
    let (told, inputs) = (client.clone().telling(screen.clone()), Inputs::find(&[])?);
    let send_keys = async {
        let path = format!("{live}/processes/{}", screen.pid.wait().await);
        let _raw = RawMode::enter();
        let mut inputs = watch_keyboard();
        while let Some(input) = inputs.recv().await {
            // If the shell has just ended, its run says so.
            let _ = client.send(|| client.request(Method::POST, &path).query(&[("agent", &agent)]).json(&input)).await;
        }
        std::future::pending().await
    };
    tokio::select! { run = told.run(&request, &inputs) => run, never = send_keys => never }
}

fn terminal_size() -> TerminalSize {
    let size = termios::tcgetwinsize(std::io::stdout()).ok().filter(|size| size.ws_col > 0);
    size.map_or(USUAL_SIZE, |size| TerminalSize { columns: size.ws_col, rows: size.ws_row })
}

fn watch_keyboard() -> mpsc::Receiver<ProcessInput> {
    let (keys, inputs) = mpsc::channel(16);
    let sizes = keys.clone();
    // A thread of its own, since the runtime would wait for a read of stdin before it lets the command exit.
    std::thread::spawn(move || {
        let send = |bytes: &[u8]| {
            keys.blocking_send(ProcessInput { base64: Some(BASE64_STANDARD.encode(bytes)), ..Default::default() })
        };
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = std::io::stdin().read(&mut buffer) {
            let _ = send(&buffer[..count]);
        }
        // A shell misses one that comes while it is starting or busy.
        while !std::io::stdin().is_terminal() && send(END_OF_INPUT).is_ok() {
            std::thread::sleep(REPEAT_END_EVERY);
        }
    });
    tokio::spawn(async move {
        let Ok(mut resized) = signal(SignalKind::window_change()) else { return };
        while resized.recv().await.is_some() {
            let _ = sizes.send(ProcessInput { resize: Some(terminal_size()), ..Default::default() }).await;
        }
    });
    inputs
}
