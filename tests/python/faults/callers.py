"""Callers of every habit, and a witness that hears from each run's code when it begins."""

import collections
import contextlib
import hashlib
import json
import socket
import socketserver
import threading
import time

import httpx

CODE = """import os, socket, time
with socket.create_connection(("localhost", {port})) as witness:
    witness.sendall(b"{mark}\\n")
    witness.recv(1)
print("{mark}")
time.sleep({seconds})
given = "".join(open(entry).read() for entry in os.scandir(os.environ["INPUT_DIR"]))
with open("out", "w") as file:
    file.write((given or "{mark}") * {count})
"""


class Witness(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self):
        self.heard = []
        super().__init__(("127.0.0.1", 0), None)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, _):
        self.heard += request.makefile().readline().split()


class Callers:
    """A run's mark is its message too, so that any record can be checked."""

    def __init__(self, stage, witness, longest_seconds):
        self.stage, self.witness, self.longest_seconds = stage, witness, longest_seconds
        self.expected, self.reported, self.may_be_cancelled = {}, [], set()

    def call(self, habit, mark, chance):
        count, seconds = chance.choice([1, 100, 3000]), chance.random() ** 3 * self.longest_seconds
        code = CODE.format(port=self.witness.server_address[1], mark=mark, seconds=seconds, count=count)
        self.expected[mark] = hashlib.sha256(mark.encode() * count).hexdigest()
        try:
            run = habit(self, {"code": code, "environment": "small", "message": mark})
        except httpx.TransportError:
            run = {"error": "cut off"}
        if run and "error" in run:
            time.sleep(0.2)
        elif run:
            self.reported.append(run)
        return run

    def wait(self, request, **headers):
        return self.stage.http.post("runs", json=request, headers=headers).json()

    def retry(self, request):
        while True:
            with contextlib.suppress(httpx.TransportError):
                if "error" not in (run := self.wait(request, **{"Idempotency-Key": request["message"]})):
                    return run
            time.sleep(0.2)

    def poll(self, request):
        run = self.wait(request | {"wait": False})
        while run.get("status") in ("queued", "running"):
            time.sleep(0.02)
            run = self.stage.http.get(f"runs/{run['id']}").json()
        return run

    def upload(self, request):
        file = self.stage.http.post("files", content=request["message"]).json()
        return file if "error" in file else self.wait(request | {"inputs": [{"name": "a", "file": file["id"]}]})

    def keep_state(self, request):
        return self.wait(request | {"keep_state": True, "chat": "kept"})

    def drop(self, request):
        self.may_be_cancelled.add(request["message"])
        with self.stage.http.stream("POST", "runs", json=request, headers={"accept": "text/event-stream"}) as answer:
            next((line for line in answer.iter_lines() if "stdout" in line), None)

    def stall(self, request):
        """Reads nothing of a flood, until well past the run's time cap."""
        self.may_be_cancelled.add(request["message"])
        body = json.dumps(request | {"code": request["code"] + "while True: print('x' * 9999)", "timeout": "1s"})
        head = f"POST /v1/runs HTTP/1.1\r\nHost: h\r\nAccept: text/event-stream\r\nContent-Length: {len(body)}\r\n"
        with (
            contextlib.suppress(ConnectionError),
            socket.create_connection(("127.0.0.1", self.stage.http.base_url.port)) as stream,
        ):
            stream.sendall(f"{head}Authorization: {self.stage.http.headers['authorization']}\r\n\r\n{body}".encode())
            time.sleep(2)

    GOOD_HABITS = (wait, retry, poll, upload, keep_state)
    HABITS = (*GOOD_HABITS, *GOOD_HABITS, drop, stall)

    def listed(self, path):
        page = {"next": ""}
        while page["next"] is not None:
            page = self.stage.http.get(
                path, params={"limit": 1000} | ({"cursor": page["next"]} if page["next"] else {})
            ).json()
            yield from page["items"]

    def check_records(self):
        """Returns how many runs have each status, and the packs that they name."""
        runs = {run["id"]: self.stage.http.get(f"runs/{run['id']}").json() for run in self.listed("runs")}
        heard, marks = (
            collections.Counter(self.witness.heard),
            collections.Counter(run["message"] for run in runs.values()),
        )
        assert set(heard.values()) == set(marks.values()) == {1}, "a run has happened twice"
        assert heard.keys() <= marks.keys(), "a run has no record"
        for reported in self.reported:
            record = runs[reported["id"]]
            assert record["status"] == reported["status"]
            assert reported["status"] == "lost" or record == reported | {"code": record["code"]}
        for id, run in runs.items():
            mark, pack = run["message"], self.stage.http.get(f"runs/{id}/pack").content
            assert len(pack) == sum(output["size"] for output in run["outputs"])
            if run["status"] == "succeeded":
                assert (run["stdout"], heard[mark]) == (f"{mark}\n", 1)
                assert hashlib.sha256(pack).hexdigest() == run["outputs"][0]["sha256"] == self.expected[mark]
            else:
                assert run["status"] in (
                    "lost",
                    *(("cancelled", "timed_out") if mark in self.may_be_cancelled else ()),
                ), run
        packs = {id for id, run in runs.items() if any(output["size"] for output in run["outputs"])}
        return collections.Counter(run["status"] for run in runs.values()), packs | {
            file["id"] for file in self.listed("files")
        }
