"""Follows a page of the manual as a reader would: in one shell and one Python, with a home folder of its own.

| Block | What is done with it |
|---|---|
| Any whose first line is `# NAME.EXT` | It is saved under that name. A later block must use it. |
| `sh` | It is run, and every command must succeed. |
| `console` | Each `$` line is run, and must print the lines below it. It may fail only if those show an error. |
| `python` | It is run, and keeps its variables for the page's next block. |
| `yaml` | It is stored with `hotbed apply`. |
| `text` | It is a synopsis, whose commands and options must be in `--help`. |

In `sh` and `python`, a comment `# prints: TEXT` must match a line of the output. In all shown output, `...` stands for
any text, and the amount of white space does not matter.
"""

import contextlib
import io
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from conftest import BINARY, REPOSITORY

ADDRESS = ("127.0.0.1", 8420)
# What the pages use of the repository. They get copies, because they write beside them.
COPIED = ["docs/example", "environments", "snippets", "hooks", "clients/python/examples"]
# Enough for a build on a busy machine. It only keeps a broken page from hanging the suite.
PATIENCE_SECONDS = 900

FENCE = re.compile(r"^( *)(```+|~~~+) *([^\n]*)\n(.*?)^ *\2 *$", re.MULTILINE | re.DOTALL)
SHOWS_FAILURE = re.compile(r"^(error|hotbed: hint): ", re.MULTILINE)
# The page's first command prints this, whichever that is.
SERVICE_STARTED = re.compile(r"^hotbed: started the service .*\n", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str

    @property
    def file_name(self):
        named = re.match(r"# ([\w./-]+\.\w+)\n", self.text)
        return named and named[1]


def blocks_of(markdown):
    return [
        Block(markdown.count("\n", 0, fence.start()) + 1, fence[3], re.sub(f"(?m)^{fence[1]}", "", fence[4]))
        for fence in FENCE.finditer(markdown)
    ]


def matches(shown, printed):
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    return re.fullmatch(pattern, " ".join(printed.split())) is not None


def check_comments(code, printed):
    lines = iter(printed.splitlines())
    for shown in re.findall(r"# prints: (.*)", code):
        assert any(matches(shown, line) for line in lines), f"the page shows {shown!r}, but it printed:\n{printed}"


class Reader:
    def __init__(self, home):
        self.home, self.folder = home, home / "hotbed"
        for path in COPIED:
            shutil.copytree(REPOSITORY / path, self.folder / path)
        # The settings of the engine and of pip.
        for name in [".docker", ".config", ".pip"]:
            if (Path.home() / name).exists():
                (home / name).symlink_to(Path.home() / name)
        (home / "bin").mkdir()
        (home / "bin/hotbed").symlink_to(Path(BINARY).resolve())
        dropped = ("HOTBED_", "E2B_", "XDG_STATE_HOME")
        kept = ("HOTBED_BUILD_NETWORK", "HOTBED_DEBIAN_MIRROR")
        self.variables = {
            **{name: value for name, value in os.environ.items() if name in kept or not name.startswith(dropped)},
            "HOME": str(home),
            "TMPDIR": str(home),
            "PATH": os.pathsep.join([str(home / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]),
            "HOTBED_MODEL": "none",
            "E2B_DOMAIN": "localhost",
        }
        self.names = {"__name__": "__main__"}
        self.commands = 0
        self.bash = subprocess.Popen(
            ["bash", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=self.folder,
            env=self.variables,
            start_new_session=True,
        )

    def follow(self, block):
        if block.file_name:
            path = self.folder / block.file_name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.text)
            return
        ways = {"sh": self.sh, "console": self.console, "python": self.python, "yaml": self.yaml, "text": self.synopsis}
        assert block.language in ways, f"a `{block.language}` block can be neither run nor left out without a reason"
        ways[block.language](block.text)

    def shell(self, script, *, may_fail=False):
        """Returns what the script printed. Each gets its own file, as a background job goes on writing to it."""
        self.commands += 1
        source, output = self.home / f"{self.commands}.sh", self.home / f"{self.commands}.out"
        source.write_text(script)
        option = "+e" if may_fail else "-e"
        print(f"set {option}; . {source} </dev/null &>{output}; echo done", file=self.bash.stdin, flush=True)
        has_ended = select.select([self.bash.stdout], [], [], PATIENCE_SECONDS)[0]
        has_succeeded = has_ended and self.bash.stdout.readline()
        printed = SERVICE_STARTED.sub("", output.read_text())
        assert has_succeeded, f"{script}\n{'failed' if has_ended else 'did not end'}, and printed:\n{printed}"
        return printed

    def sh(self, script):
        check_comments(script, self.shell(script))

    def console(self, text):
        before, *steps = re.split(r"^\$ ", text, flags=re.MULTILINE)
        assert not before, "a console block begins with a command"
        for step in steps:
            command, _, shown = step.partition("\n")
            printed = self.shell(command, may_fail=bool(SHOWS_FAILURE.search(shown)))
            assert matches(shown, printed), f"$ {command}\nthe page shows:\n{shown}\nbut it printed:\n{printed}"

    def python(self, code):
        variables = dict(entry.split("=", 1) for entry in self.shell("env -0").split("\0") if entry)
        if "e2b" in code or any("e2b" in (getattr(value, "__module__", "") or "") for value in self.names.values()):
            # Otherwise the SDK would call E2B's cloud.
            own = f"http://{ADDRESS[0]}:{ADDRESS[1]}"
            assert [variables.get(f"E2B_{name}") for name in ["API_URL", "SANDBOX_URL"]] == [own, own]
            assert variables["E2B_DOMAIN"] == "localhost"
        here = os.getcwd()
        with mock.patch.dict(os.environ, variables, clear=True), contextlib.redirect_stdout(io.StringIO()) as output:
            os.chdir(self.folder)
            try:
                exec(code, self.names)
            finally:
                os.chdir(here)
        check_comments(code, output.getvalue())

    def yaml(self, text):
        (self.folder / "block.yaml").write_text(text)
        self.shell("hotbed apply block.yaml")

    def synopsis(self, text):
        for line in re.sub(r"\n +", " ", text).splitlines():
            # Two spaces begin a description.
            usage = re.match(r"hotbed (\(.*?\)|\S+)(.*?)(  |$)", line)
            assert usage, f"{line!r} is not a synopsis"
            subcommands = re.findall(r"(?<!\S)[a-z]+(?!\S)", re.sub(r"\[.*?\]", "", usage[2])) or [""]
            for command in re.findall(r"[a-z]+", usage[1]):
                helps = self.shell("\n".join(f"hotbed {command} {subcommand} --help" for subcommand in subcommands))
                for subcommand in subcommands:
                    assert f"Usage: hotbed {command} {subcommand}" in helps, f"no `hotbed {command} {subcommand}`"
                for option in re.findall(r"(?<![\w-])--?[a-z][a-z-]*", usage[2]):
                    assert re.search(rf" {option}(?![\w-])", helps), f"`hotbed {command}` has no {option}"

    def leave(self):
        """Stops each service that the page has started, which removes its containers, and then the page's shell."""
        try:
            for socket in list(self.home.rglob("service.sock")):
                variables = {**self.variables, "HOTBED_HOME": str(socket.parent)}
                subprocess.run([BINARY, "stop"], env=variables, check=True, timeout=PATIENCE_SECONDS)
            # The next page needs the port that a `hotbed serve &` holds until it has exited.
            self.bash.communicate("kill $(jobs -p) 2>/dev/null; wait", timeout=60)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.bash.pid, signal.SIGKILL)
            self.bash.wait()


@contextlib.contextmanager
def reading():
    # Not pytest's own folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        reader = Reader(Path(home))
        try:
            yield reader
        finally:
            reader.leave()
