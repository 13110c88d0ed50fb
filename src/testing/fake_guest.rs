//! A guest that speaks the real protocol, and follows a script in place of running Python.
//!
//! The script is the job's own code, so it works for runs, snippets, hooks and actions alike. Each line of the form
//! `step(arguments)` is one step, with its arguments in JSON. Other lines, such as an action's `def`, are skipped.
//!
//! | Step | Effect |
//! |---|---|
//! | `print(x)`, `eprint(x)` | Writes a string, or any other value as JSON, to stdout or stderr |
//! | `print_variable(name)` | Prints one of the job's environment variables |
//! | `value(x)` | Sets the run's value |
//! | `keep(text)`, `recall()` | Adds to a session's text, or makes that the value. With `unsavable` in it, a save fails. |
//! | `write(path, size)` | Leaves an output file |
//! | `wait(gate)` | Works until the test opens the gate |
//! | `sleep(gate)` | Likewise, but leaves the processors idle |
//! | `call(tool, input)` | Calls a tool as an action does, and prints the answer |
//! | `exit(code)` | Ends the job |
//! | `ended(fields)`, `done(fields)` | Adds fields to the guest's `ended` or `done` message |
//! | `crash()` | Closes the stream |
//! | `hang()` | Never answers again |

use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use super::fake_world::{FakeWorld, SeenJob};
use crate::guest::frame::{Frame, Kind};
use crate::guest::link::{CHUNK_BYTES, Channel};

const FIRST_TUNNEL: u16 = 16;

pub struct FakeGuest {
    world: Arc<FakeWorld>,
    sandbox: usize,
    incoming: FramedRead<ReadHalf<DuplexStream>, LengthDelimitedCodec>,
    outgoing: WriteHalf<DuplexStream>,
    next_tunnel: u16,
    /// The state of a session.
    text: String,
    files: Vec<(String, usize)>,
}

/// What a job has produced so far.
struct JobState {
    ended: Value,
    done: Value,
    files: Vec<(String, usize)>,
}

impl FakeGuest {
    pub fn new(world: Arc<FakeWorld>, sandbox: usize, stream: DuplexStream) -> Self {
        let (incoming, outgoing) = tokio::io::split(stream);
        let incoming = LengthDelimitedCodec::builder().max_frame_length(usize::MAX).new_read(incoming);
        Self { world, sandbox, incoming, outgoing, next_tunnel: FIRST_TUNNEL, text: String::new(), files: Vec::new() }
    }

    /// Ends with an error once the service has dropped the sandbox.
    pub async fn serve(mut self) -> io::Result<()> {
        let _hello = self.next_message().await?;
        self.say(json!({"type": "confined", "seen": "nothing"})).await?;
        self.say(json!({"type": "ready"})).await?;
        loop {
            let message = self.next_message().await?;
            let is_answered = match message["type"].as_str() {
                Some("job") if message["restores"] == true => self.restore().await.map(|()| false)?,
                Some("job") => !self.run(&message).await?,
                Some("save") => self.save(&message).await.map(|()| false)?,
                // A stop can cross the end of its job.
                Some("stop") => false,
                Some("warm_up") => {
                    self.world.warm_ups.lock().unwrap().push((self.sandbox, message["popular"].clone()));
                    true
                }
                _ => true,
            };
            if is_answered {
                self.text.clear();
                self.files.clear();
                self.say(json!({"type": "ready"})).await?;
            }
        }
    }

    /// The variables are the session's text. It has one file for each that its jobs have written.
    async fn save(&mut self, request: &Value) -> io::Result<()> {
        *self.world.saves.lock().unwrap() += 1;
        if self.text.contains("unsavable") && request["skipped"] == json!([]) {
            return self.say(json!({"type": "saved", "failure": "its process ended", "variable": "bad"})).await;
        }
        self.send_data(Channel::Files as u16, self.text.clone().as_bytes()).await?;
        let entry = |(path, size): &(String, usize)| {
            json!({
                "path": path, "kind": "file", "mode": 0o644, "is_roots": false,
                "size": size, "stamp": format!("{path} {size}"), "modified_ns": "0", "is_working_copy": false,
            })
        };
        self.say(json!({"type": "entries", "entries": Vec::from_iter(self.files.iter().map(entry))})).await?;
        self.say(json!({"type": "listed"})).await?;
        let Value::Array(places) = self.next_message().await?["places"].take() else {
            return self.say(json!({"type": "saved", "failure": "it was stopped"})).await;
        };
        for place in places {
            let (path, size) = self.files[place.as_u64().unwrap() as usize].clone();
            self.world.fetched_files.lock().unwrap().push(path.rsplit('/').next().unwrap().to_owned());
            self.send_data(Channel::Files as u16, &vec![b'x'; size]).await?;
        }
        self.say(json!({"type": "saved"})).await
    }

    async fn restore(&mut self) -> io::Result<()> {
        let request = self.next_message().await?;
        let file = |entry: &Value| Some((entry["path"].as_str()?.to_owned(), entry["size"].as_u64()? as usize));
        self.files = request["entries"].as_array().unwrap().iter().filter_map(file).collect();
        let file_bytes: usize = self.files.iter().map(|(_, size)| size).sum();
        let mut bytes = Vec::new();
        while bytes.len() < file_bytes + request["variable_bytes"].as_u64().unwrap() as usize {
            if let Frame { kind: Kind::Data, payload, .. } = self.next_frame().await? {
                bytes.extend(payload);
            }
        }
        self.text = String::from_utf8(bytes.split_off(file_bytes)).unwrap();
        self.say(json!({"type": "restored"})).await
    }

    /// Returns whether a session goes on.
    async fn run(&mut self, job: &Value) -> io::Result<bool> {
        for _ in 0..job["input_count"].as_u64().unwrap() {
            self.next_message().await?;
        }
        let has_inputs = job["input_count"] != 0 || job["held_inputs"] != json!({});
        if job["keep_state"] == true && has_inputs {
            let _unchanged = self.next_message().await?;
        }
        let texts = job["texts"].as_object().unwrap();
        let action = texts.iter().find(|(path, _)| path.ends_with("/action.py")).map(|(_, code)| code);
        let code = action.unwrap_or(&texts[job["path"].as_str().unwrap()]).as_str().unwrap();
        let event = job["stdin"].as_str().and_then(|path| serde_json::from_str(texts[path].as_str()?).ok());
        self.say(json!({"type": "started"})).await?;
        // The service starts the job's clock first, or a test could move the time too early.
        tokio::task::yield_now().await;
        self.world.note_job(SeenJob { sandbox: self.sandbox, code: code.to_owned(), event: event.unwrap_or_default() });

        let mut state = JobState {
            ended: json!({"type": "ended", "exit_code": 0, "is_kept": job["keep_state"]}),
            done: json!({"type": "done"}),
            files: Vec::new(),
        };
        for (step, arguments) in code.lines().filter_map(parse_step) {
            if !self.take_step(step, &arguments, job, &mut state).await? {
                break;
            }
        }
        let is_kept = state.ended["is_kept"] == true;
        self.say(state.ended).await?;
        for (path, size) in state.files {
            let full_path = format!("{}/{path}", job["output_dir"].as_str().unwrap());
            self.files.retain(|(other, _)| *other != full_path);
            self.files.push((full_path, size));
            self.say(json!({"type": "file", "path": path, "size": size})).await?;
            self.send_data(Channel::Files as u16, &vec![b'x'; size]).await?;
        }
        self.say(state.done).await.map(|()| is_kept)
    }

    /// Returns whether the job goes on.
    async fn take_step(
        &mut self,
        step: &str,
        arguments: &[Value],
        job: &Value,
        state: &mut JobState,
    ) -> io::Result<bool> {
        match (step, arguments) {
            ("print", [text]) => self.print(Channel::Stdout, text).await?,
            ("eprint", [text]) => self.print(Channel::Stderr, text).await?,
            ("print_variable", [Value::String(name)]) => self.print(Channel::Stdout, &job["variables"][name]).await?,
            ("value", [value]) => state.ended["value"] = value.to_string().into(),
            ("keep", [Value::String(text)]) => self.text += text,
            ("recall", []) => state.ended["value"] = json!(self.text).to_string().into(),
            ("write", [Value::String(path), size]) => state.files.push((path.clone(), size.as_u64().unwrap() as usize)),
            ("wait" | "sleep", [Value::String(gate)]) => {
                self.say(json!({"type": "activity", "is_waiting": step == "sleep"})).await?;
                let gate = self.world.gate(gate);
                // The only message that can come now is a stop.
                if let Some(stop) = gate.run_until_cancelled(self.next_message()).await {
                    stop?;
                    state.ended = json!({"type": "ended", "is_kept": job["keep_state"]});
                    return Ok(false);
                }
            }
            ("call", [tool, input]) => self.call_tool(tool, input).await?,
            ("exit", [code]) => {
                state.ended["exit_code"] = code.clone();
                return Ok(false);
            }
            ("ended", [Value::Object(fields)]) => state.ended.as_object_mut().unwrap().extend(fields.clone()),
            ("done", [Value::Object(fields)]) => state.done.as_object_mut().unwrap().extend(fields.clone()),
            ("crash", []) => return Err(io::ErrorKind::BrokenPipe.into()),
            ("hang", []) => loop {
                self.next_frame().await?;
            },
            _ => panic!("the fake guest has no step {step}({arguments:?})"),
        }
        Ok(true)
    }

    async fn call_tool(&mut self, tool: &Value, input: &Value) -> io::Result<()> {
        let tunnel = self.next_tunnel;
        self.next_tunnel += 1;
        self.send(Kind::Open, tunnel, &0u16.to_be_bytes()).await?;
        let request = json!({"type": "tool", "name": tool, "input": input});
        self.send_data(tunnel, format!("{request}\n").as_bytes()).await?;
        let mut answer = Vec::new();
        loop {
            match self.next_frame().await? {
                Frame { kind: Kind::Data, channel, payload } if channel == tunnel => answer.extend(payload),
                Frame { kind: Kind::Shut | Kind::Reset, channel, .. } if channel == tunnel => break,
                _ => {}
            }
        }
        self.print(Channel::Stdout, &serde_json::from_slice(&answer)?).await
    }

    async fn print(&mut self, channel: Channel, value: &Value) -> io::Result<()> {
        let text = crate::text::of_value(value);
        self.send_data(channel as u16, format!("{text}\n").as_bytes()).await
    }

    async fn next_frame(&mut self) -> io::Result<Frame> {
        let bytes = self.incoming.next().await.ok_or(io::ErrorKind::UnexpectedEof)??;
        Ok(Frame::decode(bytes.freeze()).expect("the service sends whole frames"))
    }

    /// Skips input bytes and credit. Tests keep within the first window, so no credit is needed.
    async fn next_message(&mut self) -> io::Result<Value> {
        loop {
            if let Frame { kind: Kind::Message, payload, .. } = self.next_frame().await? {
                return Ok(serde_json::from_slice(&payload)?);
            }
        }
    }

    async fn say(&mut self, message: Value) -> io::Result<()> {
        self.send(Kind::Message, 0, message.to_string().as_bytes()).await
    }

    async fn send_data(&mut self, channel: u16, data: &[u8]) -> io::Result<()> {
        for chunk in data.chunks(CHUNK_BYTES) {
            self.send(Kind::Data, channel, chunk).await?;
        }
        Ok(())
    }

    async fn send(&mut self, kind: Kind, channel: u16, payload: &[u8]) -> io::Result<()> {
        let mut bytes = BytesMut::new();
        Frame::encode(kind, channel, payload, &mut bytes)?;
        self.outgoing.write_all(&bytes).await
    }
}

fn parse_step(line: &str) -> Option<(&str, Vec<Value>)> {
    let (step, arguments) = line.trim().strip_suffix(')')?.split_once('(')?;
    Some((step, serde_json::from_str(&format!("[{arguments}]")).expect("a step's arguments are JSON")))
}
