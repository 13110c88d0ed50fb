"""A session's first step. `check()` fails unless the session still has all of this."""

import collections
import dataclasses
import enum
import functools
import os
import random
import sqlite3
import sys
import threading
import warnings
import xml.dom.minidom
from random import randint

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import PIL.Image
from matplotlib import rcParams
from matplotlib.pyplot import show

frame = pd.DataFrame({"name": list("abc") * 1000, "amount": np.arange(3000.0)})
grid = np.asfortranarray(np.arange(12).reshape(3, 4))
rate = 2
shared = [1]
holder = {"shared": shared, "frame": frame}
Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED")
chain = functools.reduce(lambda inner, _: [inner], range(5000), [])

numbers = (number for number in range(3))
connection = sqlite3.connect(":memory:")
half_savable = [shared, {"deep": threading.Lock()}]


@dataclasses.dataclass
class Account:
    balance: int

    def grown(self):
        return Account(self.balance * rate)


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def query():
    return connection.execute("SELECT 1").fetchone()


def count():
    global counted
    counted += 1


unloadable = Unloadable()
holder_of_unloadable = {"frame": frame, "other": Unloadable(), "when": pd.NaT}
later = [pd.NaT]
mapped = np.memmap("mapped.bin", "uint8", "w+", shape=(3,))
account, point, colour, counted = Account(5), Point(1, 2), Colour.RED, 0
figure, axes = plt.subplots()
axes.plot([1, 2])
PIL.Image.new("L", (300, 300), 7).save("grey.bmp")
lazy_picture = PIL.Image.open("grey.bmp")

with open("helper.py", "w") as source:
    source.write("class Helper: pass")
del source
helper = __import__("helper").Helper()
os.makedirs("/tmp/folder/empty")
os.link("grey.bmp", os.fsdecode(b"/tmp/folder/caf\xe9"))
os.symlink("/nowhere", "/tmp/folder/link")
os.chmod("helper.py", 0o751)
os.utime("helper.py", (5, 5))
first_folder = os.getcwd()

os.environ["MODE"] = "fast"
sys.path.append("/tmp/folder")
warnings.filterwarnings("ignore", "tiresome")
pd.set_option("display.precision", 2)
plt.rcParams["font.size"] = 19
random.seed(1)
np.random.seed(1)


def check():
    global rate, connection
    assert frame.groupby("name")["amount"].sum()["a"] == 1498500 and grid[1, 2] == 6 and grid.flags.writeable
    assert holder["shared"] is shared and holder["frame"] is frame and axes.figure is figure
    rate, connection = 3, sqlite3.connect(":memory:")
    count()
    assert (account.grown(), query(), counted, fibonacci(80)) == (Account(15), (1,), 1, 23416728348467685)
    assert isinstance(account, Account) and type(point) is Point and colour is Colour.RED and len(chain) == 1
    assert xml.dom.minidom.parseString("<a/>") and show is plt.show and type(helper).__module__ == "helper"
    assert randint.__self__ is random.randint.__self__ and rcParams is plt.rcParams and later[0] is pd.NaT
    assert mapped.filename.endswith("mapped.bin") and mapped.flags.writeable
    assert lazy_picture.getpixel((299, 0)) == 7

    assert os.path.samefile(f"{first_folder}/grey.bmp", os.fsdecode(b"/tmp/folder/caf\xe9"))
    assert os.readlink("/tmp/folder/link") == "/nowhere" and os.access("/tmp/folder/empty", os.W_OK)
    status = os.stat(f"{first_folder}/helper.py")
    assert (status.st_mode & 0o777, status.st_mtime, status.st_uid) == (0o751, 5, os.getuid())

    assert os.environ["MODE"] == "fast" and "/tmp/folder" in sys.path and warnings.filters[0][1].pattern == "tiresome"
    assert (pd.get_option("display.precision"), plt.rcParams["font.size"]) == (2, 19)
    assert (random.random(), np.random.rand()) == (random.Random(1).random(), np.random.RandomState(1).rand())
