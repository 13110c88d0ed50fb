"""One service on the engine that `docker` finds. BASE_IMAGE names hotbed's base image, and RUNTIME may be runsc."""

import http.client
import json
import os
import socket
import subprocess
import tempfile

import pytest


class OnSocket(http.client.HTTPConnection):
    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(f"{os.environ['HOTBED_HOME']}/service.sock")


class Hotbed:
    def command(self, *arguments, stdin=""):
        done = subprocess.run(
            ["hotbed", "--json", *arguments], input=stdin, capture_output=True, text=True, timeout=900
        )
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def apply(self, **definition):
        answer = self.command("apply", "/dev/stdin", stdin=json.dumps(definition))
        assert "changes" in answer, answer

    def define_environment(self, name, **more):
        runtime = {"runtime": os.environ["RUNTIME"]} if "RUNTIME" in os.environ else {}
        self.apply(kind="Environment", name=name, description="For the tests.", **runtime, **more)

    def call(self, method, path, body=None):
        connection = OnSocket("hotbed", timeout=900)
        connection.request(method, f"/v1/{path}", body if isinstance(body, bytes) else json.dumps(body))
        return json.load(connection.getresponse())

    def run(self, code, status="succeeded", **options):
        run = self.call("POST", "runs", {"code": code, "environment": "small", **options})
        assert run.get("status") == status, json.dumps(run, indent=1)
        return run


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True).split()


@pytest.fixture(scope="session")
def hotbed():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        os.environ.update(HOTBED_HOME=home, HOTBED_MODEL="none")
        with open(f"{home}/config.yaml", "w") as config:
            config.write("spares: 0")
        hotbed = Hotbed()
        limits = {"memory": "256MB", "storage": "48MB", "processes": 48, "cpus": 1}
        hotbed.define_environment("small", image=os.environ["BASE_IMAGE"], limits=limits)
        owned = f"label=hotbed.owner={hotbed.command('status')['id']}"
        yield hotbed
        hotbed.command("stop")
        assert docker("ps", "-aq", "--filter", owned) + docker("volume", "ls", "-q", "--filter", owned) == []
