//! Stands before the real engine on a socket of its own, and makes it look like another.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::harness::docker;

#[derive(Clone, Copy)]
pub struct Disguise {
    /// The minor numbers of the API versions that it accepts.
    pub oldest: u32,
    pub newest: u32,
    pub has_memory_controller: bool,
    pub has_loop_devices: bool,
    pub memory_bytes: Option<u64>,
    /// Changes the `HostConfig` of each sandbox, as an engine might that ignores or adds a setting.
    pub meddle: Option<fn(&mut Value)>,
}

pub const PLAIN: Disguise = Disguise {
    oldest: 24,
    newest: 41,
    has_memory_controller: true,
    has_loop_devices: true,
    memory_bytes: None,
    meddle: None,
};

/// Returns the address.
pub fn serve(socket: &Path, disguise: Disguise) -> String {
    let real =
        docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).concat().replace("unix://", "");
    std::fs::create_dir_all(socket.parent().unwrap()).unwrap();
    let listener = UnixListener::bind(socket).unwrap();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let engine = UnixStream::connect(&real).unwrap();
            std::thread::spawn(move || relay(client, engine, disguise));
        }
    });
    format!("unix://{}", socket.display())
}

fn relay(client: UnixStream, mut engine: UnixStream, disguise: Disguise) -> io::Result<()> {
    let (mut request, mut head) = (BufReader::new(client.try_clone()?), String::new());
    while request.read_line(&mut head)? > 2 {}
    let target = head.split(' ').nth(1).unwrap_or_default();
    let versioned = target.strip_prefix("/v1.").and_then(|rest| Some((rest.get(..2)?.parse().ok()?, &rest[2..])));
    let (version, path) = versioned.unwrap_or((disguise.newest, target));

    if !(disguise.oldest..=disguise.newest).contains(&version) {
        return answer(client, 400, &json!({"message": format!("client version 1.{version} is not supported")}));
    }
    if path.contains("name=hotbed-disk") && !disguise.has_loop_devices {
        return answer(client, 500, &json!({"message": "no such device: /dev/loop-control"}));
    }
    if path == "/version" || path == "/info" {
        let mut real = String::new();
        write!(engine, "GET {path} HTTP/1.0\r\n\r\n")?;
        engine.read_to_string(&mut real)?;
        let mut facts: Value = serde_json::from_str(real.split_once("\r\n\r\n").unwrap().1)?;
        facts["ApiVersion"] = json!(format!("1.{}", disguise.newest));
        facts["MemoryLimit"] = json!(disguise.has_memory_controller);
        if let Some(bytes) = disguise.memory_bytes {
            facts["MemTotal"] = json!(bytes);
        }
        return answer(client, 200, &facts);
    }
    if let Some(meddle) = disguise.meddle.filter(|_| path.contains("name=hotbed-sandbox")) {
        let mut body: Value = serde_json::Deserializer::from_reader(request).into_iter().next().unwrap()?;
        meddle(&mut body["HostConfig"]);
        let body = body.to_string();
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        write!(engine, "POST {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}")?;
        return pump(engine, &client);
    }
    engine.write_all(head.replacen(target, path, 1).as_bytes())?;
    let upstream = engine.try_clone()?;
    std::thread::spawn(move || pump(request, &upstream));
    let (mut response, mut head) = (BufReader::new(engine), String::new());
    while response.read_line(&mut head)? > 2 {}
    // From 1.42 on, engines name the framing of an attach stream.
    let framing = if version >= 42 { "docker.multiplexed-stream" } else { "docker.raw-stream" };
    (&client).write_all(
        head.replace("docker.raw-stream", framing).replace("docker.multiplexed-stream", framing).as_bytes(),
    )?;
    pump(response, &client)
}

fn pump(mut from: impl Read, mut to: &UnixStream) -> io::Result<()> {
    let mut buffer = [0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        to.write_all(&buffer[..count])?;
    }
    to.shutdown(Shutdown::Write)
}

fn answer(mut client: UnixStream, status: u16, body: &Value) -> io::Result<()> {
    let body = body.to_string();
    write!(client, "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}
