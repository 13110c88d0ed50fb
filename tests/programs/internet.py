"""A small internet, with the hotbed service in it. Start it in a new network and mount namespace.

Every address below is on that namespace's own loopback device. Each connection's address is added to `reached`.
"""

import hashlib
import http.server
import select
import signal
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from pathlib import Path

HOSTS = {
    "93.184.215.14": "api.example.com other.example.com files.example.org",
    "10.1.2.3": "db.internal inner.example.org",
    "169.254.169.254": "metadata.example.com",
    "127.0.0.1": "localhost loopback.example.com",
}
stored = {}


class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path.startswith("/redirect/"):
            self.answer(b"", 302, Location="http://" + self.path.removeprefix("/redirect/"))
        else:
            self.answer(stored.get(self.path, f"hello from {self.headers['Host']}".encode()))

    def do_PUT(self):
        stored[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(b"", ETag=hashlib.md5(stored[self.path]).hexdigest())

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Echo(socketserver.BaseRequestHandler):
    """Speaks first, as some databases do."""

    def handle(self):
        self.request.sendall(b"ready\n")
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)


class Sink(socketserver.StreamRequestHandler):
    def handle(self):
        Path("received").write_text(str(len(self.rfile.read())))


class Proxy(Web):
    """A company's proxy. It logs each request, and takes every name for api.example.com."""

    def parse_request(self):
        is_parsed = super().parse_request()
        with open("proxied", "a") as log:
            print(self.command, self.path, self.headers["Proxy-Authorization"], file=log)
        return is_parsed

    def do_CONNECT(self):
        with socket.create_connection(("api.example.com", int(self.path.rpartition(":")[2]))) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: server, server: self.connection}
            while data := (end := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[end].sendall(data)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 1024

    def verify_request(self, request: socket.socket, _):
        with open("reached", "a") as log:
            print(request.getsockname()[0], file=log)
        return True

    def handle_error(self, *_):
        pass


def run(command):
    subprocess.run(command.split(), check=True, capture_output=True)


# Its one route may be to the test cluster's bridge, from which none leads out.
routes = subprocess.check_output(["ip", "route"], text=True).splitlines()
if socket.if_nameindex()[0][1] != "lo" or not all(route.startswith("10.99.0.0/24 dev eth0 ") for route in routes):
    sys.exit("this must have a network namespace of its own")
run("ip link set lo up")
for address in HOSTS.keys() - {"127.0.0.1"}:
    run(f"ip address add {address}/32 dev lo")
Path("hosts").write_text("".join(f"{address} {names}\n" for address, names in HOSTS.items()))
run("mount --bind hosts /etc/hosts")
names = ",".join(f"DNS:{name}" for names in HOSTS.values() for name in names.split())
run(
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test "
    f"-addext subjectAltName={names} -keyout key.pem -out cert.pem"
)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
for port, handler in {80: Web, 8080: Web, 443: Web, 3128: Proxy, 5432: Echo, 9000: Sink}.items():
    server = Server(("", port), handler)
    if port == 443:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()

service = subprocess.Popen([sys.argv[1], "serve"])
signal.signal(signal.SIGTERM, lambda *_: service.terminate())
service.wait()
