"""Messages between agentbench and its worker processes: pickled plain data on a Unix socket, with file descriptors.

The two ends may be different versions of Python. Send a path as a string: its class has moved between versions.
"""

import pickle
import socket
import struct
import threading
from collections.abc import Sequence
from typing import Any

_LENGTH = struct.Struct("Q")
_MAX_FDS = 2


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._sending = threading.Lock()

    def send(self, *message: Any, fds: Sequence[int] = ()) -> None:
        body = pickle.dumps(message, protocol=5)
        data = _LENGTH.pack(len(body)) + body
        with self._sending:
            sent = socket.send_fds(self.socket, [data], fds) if fds else 0
            if sent < len(data):
                self.socket.sendall(data[sent:])

    def receive(self) -> tuple[Any, ...] | None:
        """Wait for the next message, and append its file descriptors. Return None once the other end has closed."""
        try:
            header, fds, _, _ = socket.recv_fds(self.socket, _LENGTH.size, _MAX_FDS)
            if not header:
                return None
            header += self._read(_LENGTH.size - len(header))
            return (*pickle.loads(self._read(*_LENGTH.unpack(header))), *fds)
        except (ConnectionError, EOFError):
            return None

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (chunk := self.socket.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += chunk
        return data


def pop_message(buffer: bytearray) -> tuple[Any, ...] | None:
    """Take the first message off the bytes that a reader has gathered, if it is whole."""
    if len(buffer) < _LENGTH.size or len(buffer) < (end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]):
        return None
    message = pickle.loads(buffer[_LENGTH.size : end])
    del buffer[:end]
    return message
