"""A pod's init container. It takes the interfaces down, and their routes go with them."""

import fcntl
import socket
import struct

GET_FLAGS, SET_FLAGS, UP = 0x8913, 0x8914, 1
REQUEST = struct.Struct("16sH22x")

with socket.socket() as control:
    for _, name in socket.if_nameindex():
        flags = REQUEST.unpack(fcntl.ioctl(control, GET_FLAGS, REQUEST.pack(name.encode(), 0)))[1]
        if name != "lo" and flags & UP:
            fcntl.ioctl(control, SET_FLAGS, REQUEST.pack(name.encode(), flags & ~UP))
