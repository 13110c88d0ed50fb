//! A package index and an image registry, on loopback, that end with their test.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::support::harness::*;

pub const PASSWORD: &str = "p4ss-w0rd-of-the-server";

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// See `tests/programs/index.py`.
pub struct Index {
    pub url: String,
    pub proxy: String,
    _process: Process,
}

impl Index {
    /// Also makes the service trust it, and reach it from a build.
    pub fn start(hotbed: &mut Hotbed) -> Self {
        let mut command = Command::new("python3");
        command.arg(repository("tests/programs/index.py")).arg(hotbed.path("")).arg(PASSWORD);
        let mut process = Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut ports = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut ports).unwrap();
        let (index, proxy) = ports.trim().split_once(' ').unwrap();
        hotbed.set("SSL_CERT_FILE", hotbed.path("ca.pem").display());
        hotbed.set("HOTBED_BUILD_NETWORK", "host");
        hotbed.set("no_proxy", "127.0.0.1");
        let (url, proxy) = (format!("https://127.0.0.1:{index}/simple"), format!("http://127.0.0.1:{proxy}"));
        Self { url, proxy, _process: process }
    }

    /// Makes it the host's own index, so that nothing is asked of any other.
    pub fn start_as_default(hotbed: &mut Hotbed) -> Self {
        let index = Self::start(hotbed);
        hotbed.set("UV_DEFAULT_INDEX", index.url.replace("//", &format!("//ci:{PASSWORD}@")));
        index
    }
}

/// Debian's docker-registry, which asks for the user `ci` with the password.
pub struct Registry {
    pub address: String,
    _process: Process,
}

impl Registry {
    pub fn start(hotbed: &Hotbed) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        hotbed.write("users", Command::new("htpasswd").args(["-Bbn", "ci", PASSWORD]).output().unwrap().stdout);
        let config = serde_json::json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": hotbed.path("registry")}},
            "http": {"addr": address},
            "auth": {"htpasswd": {"realm": "test", "path": hotbed.path("users")}},
        });
        hotbed.write("registry.yml", config.to_string());
        let mut command = Command::new("docker-registry");
        command.env(
            "PATH",
            format!("{}:{}", repository("target/programs/debian/usr/bin"), std::env::var("PATH").unwrap()),
        );
        command.arg("serve").arg(hotbed.path("registry.yml")).stdout(Stdio::null()).stderr(Stdio::null());
        let process = Process(command.spawn().unwrap());
        eventually("the registry listens", || TcpStream::connect(&address).is_ok());
        Self { address, _process: process }
    }
}
