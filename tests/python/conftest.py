"""A real service for each test, on a loopback port of its own."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("HOTBED_TEST_BINARY", str(REPOSITORY / "target/debug/hotbed"))


class Service:
    def __init__(self, folder, config):
        self.binary, self.folder, self.home = BINARY, folder, folder / "home"
        self.home.mkdir()
        (self.home / "config.yaml").write_text(config)
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("HOTBED_")}
        self.variables.update(HOTBED_HOME=str(self.home), HOTBED_MODEL="none")
        self.start("127.0.0.1:0")

    def start(self, address):
        log = self.folder / "serve.log"
        with log.open("w") as file:
            command = [BINARY, "serve", "--listen", address]
            self.process = subprocess.Popen(command, env=self.variables, stderr=file)
        while not (lines := [line for line in log.read_text().splitlines(True) if '"url"' in line and "\n" in line]):
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.02)
        self.url = json.loads(lines[0])["url"]

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def ask(self, *arguments, stdin=None):
        """A command of the operator's, which must succeed."""
        command = [BINARY, "--json", *arguments]
        return json.loads(subprocess.check_output(command, env=self.variables, cwd=self.folder, input=stdin))

    def apply(self, yaml):
        (self.folder / "definitions.yaml").write_text(yaml)
        self.ask("apply", "definitions.yaml")

    def token(self, *options):
        return self.ask("token", "create", *options)["token"]


@contextlib.contextmanager
def serving(config):
    # Not pytest's own folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        service = Service(Path(folder), config)
        try:
            yield service
        finally:
            service.stop()


@pytest.fixture
def service(request):
    """Parametrise it indirectly to give it a config.yaml."""
    with serving(getattr(request, "param", "")) as service:
        yield service


@pytest.fixture(scope="module")
def shared_service():
    """For tests that change no definitions."""
    with serving("") as service:
        yield service
