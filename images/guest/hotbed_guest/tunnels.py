"""Tunnels a run's TCP connections over the stream. The service decides whether to connect them, and to what.

In a live session, the service also opens tunnels of its own.
"""

from __future__ import annotations

import collections
import contextlib
import fcntl
import ipaddress
import itertools
import select
import socket
import struct
import time

from .constants import FIRST_DIALLED_TUNNEL, FIRST_TUNNEL, MAX_TUNNELS, MIN_COST_BYTES, TUNNEL_WINDOW_BYTES
from .link import CREDIT, DATA, OPEN, RESET, SHUT, Link

_LAST_WORDS_SECONDS = 2.0
_SET_ADDRESS, _SET_NETMASK = 0x8916, 0x891C


class _Tunnel:
    def __init__(self, channel: int, connection: socket.socket) -> None:
        self.channel, self.connection = channel, connection
        # Data from the service that has not been written yet, with the flow-control credit that each piece cost.
        self.unwritten: collections.deque[tuple[memoryview, int]] = collections.deque()
        self.owed = 0
        self.is_reading = self.is_receiving = True


class Tunnels:
    def __init__(self, link: Link, addresses: list[tuple[str, int]]) -> None:
        self._link = link
        self._listeners = [_listen(number, *address) for number, address in enumerate(addresses)]
        self._open: dict[int, _Tunnel] = {}
        self._channels = itertools.count()
        # The guest's ends of the tunnels that the service has opened, each with what it said in opening it.
        self.dialled: collections.deque[tuple[socket.socket, bytes]] = collections.deque()
        link.on_tunnel_frame = self._take_frame

    def wait(self, others: list[int], seconds: float) -> list[int]:
        """Waits up to `seconds` for I/O, relays the tunnels' data, and returns those of `others` that are readable."""
        listeners = self._listeners if self._may_accept() else []
        accepting = {listener.fileno(): number for number, listener in enumerate(listeners)}
        tunnels = {tunnel.connection.fileno(): tunnel for tunnel in self._open.values()}
        reading = [
            key for key, tunnel in tunnels.items() if tunnel.is_reading and self._link.credit[tunnel.channel] > 0
        ]
        writing = [key for key, tunnel in tunnels.items() if tunnel.unwritten]
        readable, writable, _ = select.select([*others, *accepting, *reading], writing, [], seconds)
        for descriptor in writable:
            self._write(tunnels[descriptor])
        for descriptor in readable:
            if descriptor in accepting:
                self._accept(accepting[descriptor])
            elif descriptor in tunnels and tunnels[descriptor].channel in self._open:
                self._read(tunnels[descriptor])
        return [descriptor for descriptor in readable if descriptor in others]

    def listeners(self) -> list[int]:
        return [listener.fileno() for listener in self._listeners]

    def pass_on_last_words(self) -> None:
        """After the run's processes have exited, forwards the data that they had already sent."""
        deadline = time.monotonic() + _LAST_WORDS_SECONDS
        while self._listeners and time.monotonic() < deadline:
            is_quiet = not any(tunnel.is_reading for tunnel in self._open.values())
            if is_quiet and not select.select(self._listeners, [], [], 0)[0]:
                return
            self._link.flush()
            if self.wait([self._link.reading], 0.05):
                self._link.receive()

    def close_all(self) -> bool:
        """Returns whether any connection was waiting to be accepted."""
        was_any_waiting = False
        for tunnel in list(self._open.values()):
            self._close(tunnel)
        while self.dialled:
            self.dialled.pop()[0].close()
        for listener in self._listeners:
            with contextlib.suppress(BlockingIOError):
                while True:
                    listener.accept()[0].close()
                    was_any_waiting = True
        return was_any_waiting

    def _may_accept(self) -> bool:
        return sum(channel < FIRST_DIALLED_TUNNEL for channel in self._open) < MAX_TUNNELS

    def _accept(self, number: int) -> None:
        if not self._may_accept():
            return
        try:
            connection = self._listeners[number].accept()[0]
        except (BlockingIOError, ConnectionError):
            return
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        numbers = (FIRST_TUNNEL + count % (FIRST_DIALLED_TUNNEL - FIRST_TUNNEL) for count in self._channels)
        channel = next(channel for channel in numbers if channel not in self._open)
        self._add(channel, connection)
        self._link.queue(OPEN, channel, number.to_bytes(2, "big"))

    def _add(self, channel: int, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._open[channel] = _Tunnel(channel, connection)
        self._link.credit[channel] = TUNNEL_WINDOW_BYTES

    def _read(self, tunnel: _Tunnel) -> None:
        try:
            data = tunnel.connection.recv(self._link.credit[tunnel.channel])
        except BlockingIOError:
            return
        except OSError:
            self._reset(tunnel)
            return
        if data:
            self._link.send_data(tunnel.channel, data)
        else:
            tunnel.is_reading = False
            self._link.queue(SHUT, tunnel.channel)
            self._settle(tunnel)

    def _write(self, tunnel: _Tunnel) -> None:
        try:
            while tunnel.unwritten:
                data, cost = tunnel.unwritten[0]
                if rest := data[tunnel.connection.send(data) :]:
                    tunnel.unwritten[0] = rest, cost
                    break
                tunnel.unwritten.popleft()
                tunnel.owed += cost
        except BlockingIOError:
            pass
        except OSError:
            # Whoever has closed an end of the service's tunnel may have answered first, and that must still be read.
            if tunnel.channel < FIRST_DIALLED_TUNNEL:
                self._reset(tunnel)
                return
            tunnel.owed += sum(cost for _, cost in tunnel.unwritten)
            tunnel.unwritten.clear()
        if tunnel.owed >= TUNNEL_WINDOW_BYTES // 4:
            self._link.grant(tunnel.channel, tunnel.owed)
            tunnel.owed = 0
        self._settle(tunnel)

    def _take_frame(self, kind: int, channel: int, payload: bytes) -> None:
        """Handles a frame from the service. It sends no frame back, because the service may be expecting a message."""
        if kind == OPEN:
            ours, theirs = socket.socketpair()
            self._add(channel, ours)
            self.dialled.append((theirs, payload))
            return
        tunnel = self._open.get(channel)
        if tunnel is None:
            return
        if kind == DATA:
            tunnel.unwritten.append((memoryview(payload), max(len(payload), MIN_COST_BYTES)))
        elif kind == CREDIT:
            self._link.credit[channel] += int.from_bytes(payload, "big")
        else:
            tunnel.is_receiving = False
            tunnel.is_reading &= kind == SHUT
            self._settle(tunnel)

    def _settle(self, tunnel: _Tunnel) -> None:
        if tunnel.is_receiving or tunnel.unwritten:
            return
        with contextlib.suppress(OSError):
            tunnel.connection.shutdown(socket.SHUT_WR)
        if not tunnel.is_reading:
            self._close(tunnel)

    def _reset(self, tunnel: _Tunnel) -> None:
        self._link.queue(RESET, tunnel.channel)
        self._close(tunnel)

    def _close(self, tunnel: _Tunnel) -> None:
        tunnel.connection.close()
        del self._open[tunnel.channel], self._link.credit[tunnel.channel]


def _listen(number: int, address: str, port: int) -> socket.socket:
    if not ipaddress.ip_address(address).is_loopback:
        # The address is listed as an IP, so no host name can redirect it. Add it to the loopback device instead.
        with socket.socket() as control:
            for request, value in ((_SET_ADDRESS, address), (_SET_NETMASK, "255.255.255.255")):
                fields = f"lo:{number}".encode(), socket.AF_INET, socket.inet_aton(value)
                fcntl.ioctl(control, request, struct.pack("16sH2x4s16x", *fields))
    listener = socket.create_server((address, port), backlog=1024)
    listener.setblocking(False)
    return listener
