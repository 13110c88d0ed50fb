"""Runs in a short-lived helper container: makes a sandbox's scratch disk and prints its loop device.

The file has no name and the device clears itself, so both vanish with their last user, even after a crash.
This process is that user until the sandbox has mounted the disk. It then confirms that it held on throughout,
since a device that was let go may have become someone else's.
"""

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


def format_disk(descriptor: int, size_bytes: int, inodes: int) -> None:
    os.ftruncate(descriptor, size_bytes)
    options = ["-q", "-F", "-T", "default", "-m", "0", "-b", str(BLOCK_BYTES), "-N", str(inodes)]
    options += ["-O", "^has_journal,^resize_inode", "-E", "lazy_itable_init=1,nodiscard"]
    subprocess.run(["mkfs.ext4", *options, f"/proc/self/fd/{descriptor}"], pass_fds=[descriptor], check=True)


def attach(descriptor: int) -> int:
    # struct loop_config, in which only the descriptor, the block size and the flags are set.
    config = struct.pack("=II52xI240x", descriptor, BLOCK_BYTES, AUTOCLEAR | DIRECT_IO)
    control = os.open("/dev/loop-control", os.O_RDWR)
    for attempt in range(100):
        number = fcntl.ioctl(control, LOOP_CTL_GET_FREE)
        node = f"/dev/scratch{attempt}"
        os.mknod(node, stat.S_IFBLK | 0o600, os.makedev(LOOP_MAJOR, number))
        device = os.open(node, os.O_RDWR)
        try:
            fcntl.ioctl(device, LOOP_CONFIGURE, config)
            return number
        except OSError as error:
            os.close(device)
            if error.errno != errno.EBUSY:
                raise
    raise OSError("every free loop device was taken by another process first")


with tempfile.TemporaryFile(dir="/disk") as disk:
    format_disk(disk.fileno(), int(sys.argv[1]), int(sys.argv[2]))
    print(f"/dev/loop{attach(disk.fileno())}", flush=True)
    if sys.stdin.readline():
        print("held", flush=True)
