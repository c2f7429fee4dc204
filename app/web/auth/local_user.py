"""Which user of this machine is at the other end of a connection on loopback."""

import ipaddress
import os
import socket
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil

Address = Sequence[Any]
"""A host and a port."""

# From Linux's sock_diag(7).
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ANY = 0xFFFFFFFF
_TCP_LISTEN = 10
_HEADER = struct.Struct("=IHHII")
_STATE_UID_AND_INODE = struct.Struct("=xB62xII")


def _ask_linux(client: Address, server: Address) -> int | None:
    """The uid of the client's socket, or None if it has none. Raises `OSError` if the kernel cannot say."""
    hosts = [ipaddress.ip_address(each[0]) for each in (client, server)]
    family = socket.AF_INET6 if hosts[0].version == 6 else socket.AF_INET
    request = (
        struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ANY)
        + struct.pack("!HH16s16s", client[1], server[1], hosts[0].packed, hosts[1].packed)
        + struct.pack("=III", 0, _ANY, _ANY)
    )
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + request)
        answer = kernel.recv(8192, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        raise OSError("the kernel knows no such socket")
    state, uid, inode = _STATE_UID_AND_INODE.unpack_from(answer, _HEADER.size)
    # A socket that has been closed reads as root's, and one that is gone as any listener on its port.
    return int(uid) if inode and state != _TCP_LISTEN else None


def _search_processes(client: Address, server: Address) -> int | None:
    """Slower, and finds only the sockets of processes that this user may look into."""
    ends = tuple(client[:2]), tuple(server[:2])
    for process in sorted(psutil.process_iter(), key=lambda each: -each.pid):
        with suppress(psutil.Error, OSError):
            uid = process.uids().effective
            if uid in (0, os.geteuid()) and any(
                (each.laddr, each.raddr) == ends for each in process.net_connections("tcp")
            ):
                return int(uid)
    return None


class LocalUserCheck:
    """Tells the server's own user, and root, from everybody else. In doubt, a caller is somebody else."""

    def __init__(self, host: str) -> None:
        """It tries each way on a connection of its own, since sandboxes and some kernels lack one or both."""
        ways = (_ask_linux, _search_processes) if sys.platform == "linux" else (_search_processes,)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._find_uid = None
        with (
            suppress(OSError),
            socket.create_server((host, 0), family=family) as listener,
            socket.create_connection(listener.getsockname()[:2], timeout=5) as client,
        ):
            for way in ways:
                with suppress(OSError):
                    if way(client.getsockname(), client.getpeername()) == os.geteuid():
                        self._find_uid = way
                        break

    @property
    def is_supported(self) -> bool:
        return self._find_uid is not None

    @property
    def is_slow(self) -> bool:
        return self._find_uid is _search_processes

    def is_owner(self, client: Address | None, server: Address | None) -> bool:
        if self._find_uid and client and server:
            with suppress(OSError, ValueError):
                return self._find_uid(client, server) in (0, os.geteuid())
        return False
