"""Finds which user of this machine is at the other end of a loopback connection."""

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


def _uid_from_kernel(client: Address, server: Address) -> int | None:
    """Ask Linux for the uid of the client's socket. Returns None if the socket has no owner.

    Raises `OSError` if the kernel cannot say.
    """
    hosts = [ipaddress.ip_address(address[0]) for address in (client, server)]
    family = socket.AF_INET6 if hosts[0].version == 6 else socket.AF_INET
    request = (
        struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ANY)
        + struct.pack("!HH16s16s", client[1], server[1], hosts[0].packed, hosts[1].packed)
        + struct.pack("=III", 0, _ANY, _ANY)
    )
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + request)
        reply = kernel.recv(8192, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        raise OSError("the kernel knows no such socket")
    state, uid, inode = _STATE_UID_AND_INODE.unpack_from(reply, _HEADER.size)
    # A socket that has been closed reads as root's, and one that is gone as any listener on its port.
    return int(uid) if inode and state != _TCP_LISTEN else None


def _uid_from_processes(client: Address, server: Address) -> int | None:
    """Search the processes for the client's socket. This is slower, and sees only our own and root's."""
    endpoints = tuple(client[:2]), tuple(server[:2])
    for process in sorted(psutil.process_iter(), key=lambda process: -process.pid):
        with suppress(psutil.Error, OSError):
            uid = process.uids().effective
            if uid in (0, os.geteuid()) and any(
                (link.laddr, link.raddr) == endpoints for link in process.net_connections("tcp")
            ):
                return int(uid)
    return None


class LocalUserCheck:
    """Tells the server's own user, and root, from everybody else. In doubt, a caller is somebody else."""

    def __init__(self, host: str) -> None:
        """Try each lookup on a test connection, since sandboxes and some kernels lack one or both."""
        lookups = (
            (_uid_from_kernel, _uid_from_processes) if sys.platform == "linux" else (_uid_from_processes,)
        )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._find_uid = None
        with (
            suppress(OSError),
            socket.create_server((host, 0), family=family) as listener,
            socket.create_connection(listener.getsockname()[:2], timeout=5) as client,
        ):
            for lookup in lookups:
                with suppress(OSError):
                    if lookup(client.getsockname(), client.getpeername()) == os.geteuid():
                        self._find_uid = lookup
                        break

    @property
    def is_supported(self) -> bool:
        return self._find_uid is not None

    @property
    def is_slow(self) -> bool:
        return self._find_uid is _uid_from_processes

    def is_owner(self, client: Address | None, server: Address | None) -> bool:
        """Return whether the connection comes from the server's own user or from root."""
        if self._find_uid and client and server:
            with suppress(OSError, ValueError):
                return self._find_uid(client, server) in (0, os.geteuid())
        return False
