"""Consumes one resource in steps, up to twice its limit, and prints the total after each step."""

import os
import sys
import time

resource, cap = sys.argv[1], int(sys.argv[2])
step = max(cap // 128, 1)
held = []
with open(os.path.expanduser("~/filler"), "wb") as filler:
    for count in range(1, 257):
        if resource == "memory":
            held.append(b"x" * step)
        elif resource == "storage":
            filler.write(b"x" * step)
            filler.flush()
        else:
            time.sleep(step / 1000)
        print(count * step)
