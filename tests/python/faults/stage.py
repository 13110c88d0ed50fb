"""A service whose engine connection, disk and processes can be harmed, and each way of harming them."""

import contextlib
import errno
import json
import os
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import httpx
from conftest import BINARY

KILL_FORK_SERVER = "import os; os.setuid(61001); os.kill(int(open('/proc/1/task/1/children').read().split()[0]), 9)"


def docker(*arguments):
    return subprocess.run(["docker", *arguments], capture_output=True, text=True).stdout.split()


def loop_devices():
    return set(Path("/sys/block").glob("loop*/loop/backing_file"))


def wait_until(what, is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.1)


class EngineProxy:
    def __init__(self, path):
        self.real = docker("context", "inspect", "--format", "{{.Endpoints.docker.Host}}")[0].removeprefix("unix://")
        self.listener, self.open, self.is_cut = socket.create_server(str(path), family=socket.AF_UNIX), set(), False
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            near, far = self.listener.accept()[0], socket.socket(socket.AF_UNIX)
            if self.is_cut:
                near.close()
                continue
            far.connect(self.real)
            self.open |= {near, far}
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        self.close([source, target])

    def close(self, ends):
        for end in ends:
            self.open.discard(end)
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class LogReader:
    def __init__(self, path):
        self.path, self.url = path, None
        self.pipe, self.turn = os.open(path, os.O_RDONLY | os.O_NONBLOCK), threading.Lock()

    def start(self):
        threading.Thread(target=self.read, daemon=True).start()

    def read(self):
        while self.pipe:
            with self.turn, contextlib.suppress(BlockingIOError):
                lines = os.read(self.pipe, 1 << 20).splitlines() if self.pipe else []
                self.url = next((json.loads(line)["url"] for line in lines if b'"listening"' in line), self.url)
            time.sleep(0.01)

    @contextlib.contextmanager
    def gone(self):
        with self.turn:
            os.close(self.pipe)
            yield
            self.pipe = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)

    @contextlib.contextmanager
    def stalled(self):
        with self.turn, open(os.open(self.path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            while pipe.write(b"\n"):
                pass
            yield

    def close(self):
        with self.turn:
            os.close(self.pipe)
            self.pipe = None


class Stage:
    """The state folder is a small file system in a mount namespace that only the service is in."""

    def __init__(self, folder, witness_port):
        self.folder, self.proxy, home = folder, EngineProxy(folder / "engine.sock"), folder / "home"
        home.mkdir()
        hold = f"mount -t tmpfs -o size=2G none {home} && echo && exec cat"
        namespaces = ["unshare", "--map-root-user", "--mount", "sh", "-c", hold]
        self.holder = subprocess.Popen(namespaces, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()
        self.home = Path(f"/proc/{self.holder.pid}/root{home}")
        (self.home / "config.yaml").write_text("reserve: {disk: 0}")
        settings = {"HOTBED_HOME": str(home), "DOCKER_HOST": f"unix://{folder}/engine.sock", "HOTBED_MODEL": "none"}
        self.variables = {
            name: value for name, value in os.environ.items() if not name.startswith("HOTBED_")
        } | settings
        self.inside = ["nsenter", "--preserve-credentials", "--user", "--mount", f"--target={self.holder.pid}", BINARY]
        self.url, self.log = "http://127.0.0.1:0", None
        self.start()
        environment = {"kind": "Environment", "name": "small", "description": "Small.", "packages": ["six==1.14.0"]}
        environment |= {"network": [f"localhost:{witness_port}"], "limits": {"memory": "256MB", "storage": "64MB"}}
        self.ask("apply", "/dev/stdin", stdin=json.dumps(environment).encode())
        self.image, self.owned = (
            self.ask("env", "build", "small")["image"],
            f"label=hotbed.owner={self.ask('status')['id']}",
        )
        headers = {"Authorization": f"Bearer {self.ask('token', 'create', '--operator')['token']}"}
        self.http = httpx.Client(base_url=f"{self.url}/v1/", headers=headers, timeout=120)

    def ask(self, *arguments, stdin=None):
        done = subprocess.run(
            [*self.inside, "--json", *arguments], env=self.variables, input=stdin, capture_output=True
        )
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def start(self):
        # A named pipe, so that its reader can leave and come back.
        log = self.folder / "serve.log"
        if self.log:
            self.log.close()
            log.unlink()
        os.mkfifo(log)
        self.log = LogReader(log)
        with log.open("w") as file:
            command = [*self.inside, "serve", "--listen", self.url.removeprefix("http://")]
            self.process = subprocess.Popen(command, env=self.variables, stderr=file)
        self.log.start()
        wait_until("it listens", lambda: self.log.url)
        self.url = self.log.url

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def close(self):
        self.stop()
        self.log.close()
        self.holder.communicate()

    def containers(self):
        return docker("ps", "-aq", "--filter", self.owned)

    def sandbox(self, chance):
        return chance.choice(
            docker("ps", "-q", "--filter", self.owned, "--filter", "name=hotbed-sandbox") or ["hotbed-none"]
        )

    def kill_service(self, _):
        self.process.kill()
        self.process.wait()
        self.start()

    def drain_service(self, _):
        self.process.terminate()
        assert self.process.wait() == 0
        self.start()

    def kill_sandbox(self, chance):
        docker("kill", self.sandbox(chance))

    def kill_fork_server(self, chance):
        docker("exec", self.sandbox(chance), "python3", "-c", KILL_FORK_SERVER)

    def cut_engine(self, chance):
        # Twice, so that the second falls among the starts of new sandboxes.
        for _ in range(2):
            self.proxy.is_cut = True
            self.proxy.close(list(self.proxy.open))
            time.sleep(chance.uniform(0, 1.5))
            self.proxy.is_cut = False
            time.sleep(chance.uniform(0.1, 1))

    def remove_image(self, chance):
        docker("rmi", "--force", self.image)
        self.kill_sandbox(chance)

    def close_log(self, _):
        with self.log.gone():
            self.check_time_cap()
            assert "dropped_log_lines_total 0" not in self.http.get(f"{self.url}/metrics").text

    def stall_log(self, _):
        with self.log.stalled():
            self.check_time_cap()

    def check_time_cap(self):
        request = {"code": "while True: pass", "environment": "small", "timeout": "1s"}
        run = self.http.post("runs", json=request).json()
        assert run["status"] == "timed_out", run
        self.http.delete(f"runs/{run['id']}").raise_for_status()

    def take_all_space(self):
        """In pieces, because fallocate takes all or nothing, and the service writes in the meantime."""
        with open(self.home / "filler", "ab", buffering=0) as filler:
            while (space := os.statvfs(self.home)).f_bavail:
                piece = min(space.f_bavail * space.f_frsize, 8 << 20)
                try:
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, piece)
                except OSError as error:
                    assert error.errno == errno.ENOSPC

    def fill_disk(self, chance):
        """Meanwhile a run and a workspace are deleted, as an operator would to make room."""
        doomed = {"workspace": "doomed"}
        request = {"code": "print('x' * 900_000)", "memory": "256MB"}
        runs = [self.http.post("runs", params=doomed, json=request).raise_for_status().json() for _ in range(2)]
        deadline = time.monotonic() + chance.uniform(2, 4)
        while time.monotonic() < deadline:
            self.take_all_space()
            time.sleep(0.05)
        wait_until("it is not ready", lambda: self.take_all_space() or self.http.get(f"{self.url}/readyz").is_error)
        for path, parameters in ((f"runs/{runs[0]['id']}", doomed), ("workspaces/doomed", {})):
            self.take_all_space()
            deleted = self.http.delete(path, params=parameters)
            assert deleted.is_success, deleted.text
        (self.home / "filler").unlink()
        self.http.get(f"{self.url}/readyz").raise_for_status()

    FAULTS = (
        *(kill_service, drain_service),
        *(kill_sandbox, kill_fork_server, cut_engine, remove_image, fill_disk, close_log, stall_log),
    )
