"""Just enough of the wire protocol to stand in for an actor or a learner."""

import socket
from typing import Any

import msgspec


class Client:
    def __init__(self, address: str, role: object) -> None:
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.reader = self.socket.makefile("rb")
        self.send({"protocol": 1, "token": None, "role": role})

    def send(self, message: object) -> None:
        body = msgspec.msgpack.encode(message)
        self.socket.sendall(len(body).to_bytes(4, "big") + body)

    def next(self, kind: str) -> Any:
        """The contents of the next reply of this kind."""
        while True:
            length = int.from_bytes(self.reader.read(4), "big")
            reply = msgspec.msgpack.decode(self.reader.read(length))
            if isinstance(reply, dict) and kind in reply:
                return reply[kind]


def actor(address: str, number: int) -> Client:
    return Client(address, {"actor": {"id": number}})
