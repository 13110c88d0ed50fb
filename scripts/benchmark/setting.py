"""The jobs, their inputs, and a service to run them in."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

READ_AND_GROUP = """
import os
import pandas as pd
totals = pd.read_csv(os.environ["INPUT_DIR"] + "/{}").groupby("region")["amount"].sum()
"""
SAVE_TABLE = 'totals.to_csv("totals.csv")'
SAVE_CHART = 'import matplotlib.pyplot as plt\ntotals.plot.bar()\nplt.savefig("totals.png")'
PIVOT = """
import os
import pandas as pd
rows = pd.read_csv(os.environ["INPUT_DIR"] + "/small.csv", parse_dates=["day"])
table = rows.pivot_table("amount", rows["day"].dt.month, "region", "median").rolling(3).mean().round(2)
table.to_json("pivot.json")
"""
WORKBOOK = READ_AND_GROUP.format("small.csv") + 'totals.to_excel("totals.xlsx", engine="openpyxl")'
MANY_FILES = 'for number in range(10_000):\n    with open(f"{number}.txt", "w") as file:\n        file.write("x" * 100)'
COPY = 'import os, shutil\n_ = shutil.copyfile(os.environ["INPUT_DIR"] + "/large.bin", "large.bin")'

# The name, the code, its input, and a file that it must leave.
JOBS = [
    ("empty", "print(1)", None, None),
    ("table", READ_AND_GROUP.format("small.csv") + SAVE_TABLE, "small.csv", "totals.csv"),
    ("chart", READ_AND_GROUP.format("small.csv") + SAVE_CHART, "small.csv", "totals.png"),
    ("pivot", PIVOT, "small.csv", "pivot.json"),
    ("workbook", WORKBOOK, "small.csv", "totals.xlsx"),
    ("table, 1,000,000 rows", READ_AND_GROUP.format("big.csv") + SAVE_TABLE, "big.csv", "totals.csv"),
    ("10,000 outputs", MANY_FILES, None, "9999.txt"),
]
# An agent thinks between two runs.
PAUSE_SECONDS = 0.3


class Bench:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = str(binary), folder
        self.inputs, self.outputs = folder / "in", folder / "out"
        self.inputs.mkdir()
        os.environ["HOTBED_HOME"] = str(folder / "home")
        self.image = self.ask("env", "build", "default")["image"]
        chance = random.Random(1)
        for name, count in (("small.csv", 10_000), ("big.csv", 1_000_000)):
            rows = (
                f"2024-{chance.randint(1, 12):02}-15,region {chance.randrange(8)},{chance.uniform(1, 500):.2f}\n"
                for _ in range(count)
            )
            (self.inputs / name).write_text("day,region,amount\n" + "".join(rows))

    def ask(self, *arguments: str) -> dict[str, str]:
        answer: dict[str, str] = json.loads(subprocess.check_output([self.binary, "--json", *arguments]))
        return answer

    def peak_memory_mb(self) -> float:
        status = Path(f"/proc/{self.ask('status')['pid']}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def write_gigabyte(self) -> Path:
        with open(self.inputs / "large.bin", "wb") as file:
            for _ in range(1024):
                file.write(os.urandom(1 << 20))
        return self.inputs / "large.bin"

    def hotbed(self, code: str, source: str | None) -> list[str]:
        inputs = ["--input", str(self.inputs / source)] if source else []
        return [self.binary, "run", "-c", code, *inputs, "--output", str(self.outputs)]

    def docker(self, code: str, _source: str | None) -> list[str]:
        mounts = ["-v", f"{self.inputs}:/in:ro", "-v", f"{self.outputs}:/out", "-w", "/out", "-e", "INPUT_DIR=/in"]
        # With the image's ready font list, as hotbed's runs have it.
        settings = ["--network=none", "-e", "HOME=/opt/hotbed/home", "-e", "MPLBACKEND=Agg"]
        return ["docker", "run", "--rm", *mounts, *settings, self.image, "python3", "-c", code]

    def time_ms(self, command: Sequence[str], result: str | None, pause: float = PAUSE_SECONDS) -> float:
        shutil.rmtree(self.outputs, ignore_errors=True)
        self.outputs.mkdir()
        time.sleep(pause)
        began = time.perf_counter()
        outcome = subprocess.run(command, capture_output=True, check=False)
        elapsed = time.perf_counter() - began
        if outcome.returncode or (result and not (self.outputs / result).stat().st_size):
            sys.exit(f"{command} failed: {outcome.stderr.decode()}")
        return elapsed * 1000
