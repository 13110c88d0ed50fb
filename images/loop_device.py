"""Runs in a helper container, and makes sandboxes' scratch disks. It answers each line with a line.

`make BYTES INODES` returns a loop device. Its file has no name and the device clears itself, so both vanish with their
last user, even after a crash. This process is that user until `release DEVICE`, when the sandbox has mounted the disk.
Its answer confirms that it held on throughout, since a device that was let go may have become someone else's.
"""

import contextlib
import errno
import fcntl
import os
import stat
import struct
import subprocess
import sys
import tempfile

LOOP_MAJOR = 7
LOOP_CTL_GET_FREE = 0x4C82
LOOP_CONFIGURE = 0x4C0A
AUTOCLEAR, DIRECT_IO = 4, 16
BLOCK_BYTES = 4096
NODE = "/dev/scratch"

# A device's path, and the descriptor that holds it.
Device = tuple[str, int]


def format_disk(descriptor: int, size_bytes: int, inodes: int) -> None:
    os.ftruncate(descriptor, size_bytes)
    options = ["-q", "-F", "-T", "default", "-m", "0", "-b", str(BLOCK_BYTES), "-N", str(inodes)]
    options += ["-O", "^has_journal,^resize_inode", "-E", "lazy_itable_init=1,nodiscard"]
    subprocess.run(["mkfs.ext4", *options, f"/proc/self/fd/{descriptor}"], pass_fds=[descriptor], check=True)


def attach(descriptor: int) -> Device:
    # struct loop_config, in which only the descriptor, the block size and the flags are set.
    config = struct.pack("=II52xI240x", descriptor, BLOCK_BYTES, AUTOCLEAR | DIRECT_IO)
    for _ in range(100):
        number = fcntl.ioctl(control, LOOP_CTL_GET_FREE)
        os.mknod(NODE, stat.S_IFBLK | 0o600, os.makedev(LOOP_MAJOR, number))
        try:
            device = os.open(NODE, os.O_RDWR)
        finally:
            os.unlink(NODE)
        try:
            fcntl.ioctl(device, LOOP_CONFIGURE, config)
            return f"/dev/loop{number}", device
        except OSError as error:
            os.close(device)
            if error.errno != errno.EBUSY:
                raise
    raise OSError("every free loop device was taken by another process first")


def make(size_bytes: int, inodes: int) -> Device:
    with tempfile.TemporaryFile(dir="/disk") as disk:
        format_disk(disk.fileno(), size_bytes, inodes)
        return attach(disk.fileno())


control = os.open("/dev/loop-control", os.O_RDWR)
held: dict[str, int] = {}
made_ahead: dict[tuple[int, int], Device] = {}
for line in sys.stdin:
    request, *arguments = line.split()
    if request == "release":
        os.close(held.pop(arguments[0]))
        print("held", flush=True)
        continue
    shape = int(arguments[0]), int(arguments[1])
    path, descriptor = made_ahead.pop(shape) if shape in made_ahead else make(*shape)
    held[path] = descriptor
    print(path, flush=True)
    while made_ahead:
        os.close(made_ahead.popitem()[1][1])
    # The next sandbox is likely to need the same. If this fails, the next request says why.
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        made_ahead[shape] = make(*shape)
