"""The command of a pod's exec. It gives its stream to process 1, and stays so that the node keeps that open."""

import signal
import socket
import time

with socket.socket(socket.AF_UNIX) as door:
    while door.connect_ex("\0hotbed"):
        time.sleep(0.005)
    socket.send_fds(door, [b"."], [0, 1, 2])
signal.pause()
