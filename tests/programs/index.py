"""A private package index on loopback, over TLS, that is also an HTTP proxy to itself alone.

Usage: index.py FOLDER PASSWORD. It prints its two ports, and logs what the proxy is asked for to FOLDER/proxy.log.
It serves a wheel of any name that starts with `private-`, and of `cycler`, in versions 1.0 and 2.0. Only
`private-parent` has a dependency. Each wheel that is asked for is added to FOLDER/downloads.log.
"""

import base64
import hashlib
import io
import select
import socket
import ssl
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

folder, password = Path(sys.argv[1]), sys.argv[2]

DICE = """
import os, random, time
import numpy as np

def closing_over(generator):
    return lambda: generator.random()

legacy, seeds = np.random.RandomState(), np.random.SeedSequence()
legacy.normal()
UNPREDICTABLE = [
    closing_over(random.Random()), random.Random(os.urandom(8)).random, random.Random(int(time.time())).random,
    np.random.default_rng().random, np.random.Generator(np.random.Philox()).random, legacy.normal,
    lambda: np.random.default_rng(seeds.spawn(1)[0]).random(),
]
CONSTANT = [random.Random(42).random, np.random.default_rng(42).random, np.random.RandomState(42).rand]
"""
# The further modules of a package named `..._habits`. Each notes the process that imported it.
HABITS = {
    "plain": "import os; UID = os.getresuid(); CAPS = open('/proc/self/status').read().split('CapPrm:')[1].split()[0]",
    "first": "import sys; sys.order = [*getattr(sys, 'order', []), 'first']",
    "second": "import sys; sys.order = [*getattr(sys, 'order', []), 'second']",
    "configured": "import os; SEEN = os.environ.get('MODE'), os.path.exists('mode.txt')\n"
    "try: import plugin\nexcept ImportError: plugin = None",
    "printing": "print('hello')",
    "deprecated": "import warnings; warnings.warn('old', DeprecationWarning, stacklevel=2)",
    "threaded": "import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start()",
    "writing": "import os; os.mkdir(os.path.expanduser('~/.habits'))",
    "holding": "FILE = open('/etc/passwd')",
    "sharing": "import mmap; MEMORY = mmap.mmap(-1, 8)",
    "spawning": "import subprocess; subprocess.Popen(['sleep', '99'])",
    "located": "import os; FOLDERS = {'here': (os.getcwd(),)}",
    "listing": "import os; NAMES = os.listdir(os.environ['INPUT_DIR'])",
    "seeding": "import random; random.seed(1)",
    "unique": "import uuid; TOKEN = uuid.uuid4()",
    "secretive": "import secrets; TOKEN = secrets.token_hex()",
    "yielding": "import os; os.nice(1)",
    "hanging": "import time; time.sleep(99)",
}
# By the last part of a package's name.
SOURCES = {"broken": "raise ImportError('no libfoo')", "dice": DICE}


def wheel(module, version):
    needs = "Requires-Dist: private-child\n" if module == "private_parent" else ""
    info = f"{module}-{version}.dist-info"
    files = {
        f"{module}.py": SOURCES.get(module.rpartition("_")[2], f"VERSION = {version!r}"),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {module}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if module.endswith("_habits"):
        files.update({f"{name}.py": f"{code}\nimport os; PID = os.getpid()" for name, code in HABITS.items()})
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return packed.getvalue()


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Index(Handler):
    def do_GET(self):
        name = self.path.rstrip("/").rpartition("/")[2].replace("-", "_", -1 if self.path.endswith("/") else 0)
        if self.path.startswith("/debian"):
            (folder / "apt.log").write_text(self.path)
            self.answer(404)
        elif self.headers["Authorization"] != "Basic " + base64.b64encode(f"ci:{password}".encode()).decode():
            self.answer(401)
        elif name.endswith(".whl"):
            with open(folder / "downloads.log", "a") as log:
                print(name, file=log)
            self.answer(200, wheel(*name.split("-")[:2]))
        elif name.startswith("private_") or name == "cycler":
            digests = {version: hashlib.sha256(wheel(name, version)).hexdigest() for version in ("1.0", "2.0")}
            links = [f'<a href="/{name}-{v}-py3-none-any.whl#sha256={digest}">a</a>' for v, digest in digests.items()]
            self.answer(200, "".join(links).encode())
        else:
            self.answer(404)

    do_HEAD = do_GET


class Proxy(Handler):
    def do_CONNECT(self):
        with open(folder / "proxy.log", "a") as log:
            print(self.path, file=log)
        with socket.create_connection(index.server_address) as upstream:
            self.send_response(200)
            self.end_headers()
            other = {self.connection: upstream, upstream: self.connection}
            while data := (end := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[end].sendall(data)


def openssl(arguments):
    common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    subprocess.run(["openssl", *common.split(), *arguments.split()], cwd=folder, check=True, capture_output=True)


openssl("-subj /CN=authority -keyout ca.key -out ca.pem")
openssl("-subj /CN=stranger -keyout stranger.key -out stranger.pem")
openssl(
    "-subj /CN=index -keyout index.key -out index.pem -CA ca.pem -CAkey ca.key "
    "-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:index.test,IP:127.0.0.1"
)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(folder / "index.pem", folder / "index.key")
index, proxy = (ThreadingHTTPServer(("127.0.0.1", 0), handler) for handler in (Index, Proxy))
index.socket = context.wrap_socket(index.socket, server_side=True)
for server in (index, proxy):
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(index.server_port, proxy.server_port, flush=True)
sys.stdin.read()
