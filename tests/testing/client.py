"""A bare client for the fake servers."""

import json
from contextlib import asynccontextmanager

import trio

from brisvox.net._socket import SocketClosed


class Client:
    def __init__(self, socket, validate):
        self.socket, self.validate = socket, validate
        self.closed = None
        self.binary = set()

    async def exchange(self, *messages, wait=0.01):
        """Send, and return all that comes in the next ``wait`` seconds."""
        self.socket.send(*(json.dumps(message).encode() for message in messages))
        replies = []
        with trio.move_on_after(wait):
            while not self.closed:
                try:
                    raw, binary = await self.socket.receive()
                except SocketClosed as closed:
                    self.closed = closed
                else:
                    self.validate(raw)
                    self.binary.add(binary)
                    replies.append(json.loads(raw))
        return replies


@asynccontextmanager
async def connect(fake, headers, validate):
    async with fake.dial("ws://127.0.0.1/", headers) as socket:
        yield Client(socket, validate)
