"""Whether this process is cut off from the network, as it must be to start Ray."""

import fcntl
import socket
import sys

_GET_FLAGS, _IS_UP = 0x8913, 1


def has_only_loopback():
    if sys.platform != "linux":
        return False
    with socket.socket() as probe:
        names = [name.encode() for _, name in socket.if_nameindex()]
        up = [n for n in names if fcntl.ioctl(probe, _GET_FLAGS, n.ljust(40, b"\0"))[16] & _IS_UP]
    return up == [b"lo"]
