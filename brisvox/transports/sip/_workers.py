"""Several processes behind one SIP port.

Any of them may read a datagram or accept a connection. A message belongs to the worker that its Call-ID hashes to, and
whoever reads it passes it on. So every message of a call reaches one worker with no shared state, and the calls that a
trunk sends down a single connection are spread over all. A worker picks its own Call-IDs so that they hash to itself.
"""

import socket
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import attrs
import msgspec
import trio

from brisvox.net._poller import watch
from brisvox.transports.sip._message import MAX_MESSAGE, peek_call_id
from brisvox.transports.sip._network import Hop, MediaSocket, Network, Receiver
from brisvox.transports.sip._settings import Trunk
from brisvox.transports.sip._sockets import READS_A_ROUND

_BUFFER = 2**20
_STALE_AFTER = 8.0  # a worker that replaces another must not answer calls that were given up long ago
# When it was posted, whether it is outgoing, its hop, and the message. Trio's clock differs between processes.
_decode = msgspec.msgpack.Decoder(tuple[float, bool, Hop, bytes]).decode


@attrs.frozen
class Worker:
    """One process's place among those that share an endpoint's sockets. Number 0 holds the registrations.

    A process that replaces another takes its ``Worker``.
    """

    index: int
    inbox: socket.socket
    outboxes: Sequence[socket.socket]

    @property
    def descriptors(self) -> list[int]:
        """What a child process must inherit, and give to ``inherit``."""
        return [each.fileno() for each in (self.inbox, *self.outboxes)]

    @classmethod
    def inherit(cls, index: int, descriptors: Sequence[int]) -> "Worker":
        """Take over ``descriptors`` in the child, whose own children will not inherit them."""
        inbox, *outboxes = sockets = [socket.socket(fileno=each) for each in descriptors]
        for each in sockets:
            each.set_inheritable(False)
        return cls(index, inbox, outboxes)


@contextmanager
def open_workers(count: int) -> Iterator[list[Worker]]:
    """In the parent: make the channels between ``count`` workers, and keep them open for the length of the block."""
    with ExitStack() as stack:
        pairs = [socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(count)]
        for inbox, outbox in pairs:
            stack.enter_context(inbox).setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
            stack.enter_context(outbox).setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER)
        yield [Worker(index, inbox, [outbox for _, outbox in pairs]) for index, (inbox, _) in enumerate(pairs)]


class SharedNetwork:
    """Stands between one worker's network and its receiver."""

    _receiver: Receiver

    def __init__(self, nursery: trio.Nursery, network: Network, worker: Worker) -> None:
        self.port = network.port
        self.tls_port = network.tls_port
        self._nursery = nursery
        self._network = network
        self._worker = worker
        for each in worker.inbox, *worker.outboxes:
            each.setblocking(False)

    def start(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._network.start(self)
        self._nursery.start_soon(watch, self._worker.inbox, self._read_inbox)

    def send(self, data: bytes, hop: Hop) -> None:
        if hop.worker is None:
            self._network.send(data, hop)
        else:
            self._post(hop.worker, True, hop._replace(worker=None), data)

    async def resolve(self, host: str) -> list[str]:
        return await self._network.resolve(host)

    async def reach(self, hop: Hop, trunk: Trunk) -> Hop:
        return await self._network.reach(hop, trunk)

    def open_media(self) -> MediaSocket:
        return self._network.open_media()

    def owns(self, call_id: str) -> bool:
        return self._owner(call_id) == self._worker.index

    def receive(self, data: bytes, source: Hop) -> None:
        call_id = peek_call_id(data)
        if not call_id or self.owns(call_id):
            self._receiver.receive(data, source)
        else:
            holder = None if source.protocol == "udp" else self._worker.index
            self._post(self._owner(call_id), False, source._replace(worker=holder), data)

    def trusts(self, host: str) -> bool:
        return self._receiver.trusts(host)

    def may_call(self, host: str) -> bool:
        return self._receiver.may_call(host)

    def _owner(self, call_id: str) -> int:
        return zlib.crc32(call_id.encode()) % len(self._worker.outboxes)

    def _post(self, worker: int, outgoing: bool, hop: Hop, data: bytes) -> None:
        with suppress(OSError):  # that worker is far behind or is being replaced, and the message is lost
            self._worker.outboxes[worker].send(msgspec.msgpack.encode((time.time(), outgoing, hop, data)))

    def _read_inbox(self, now: float) -> None:
        for _ in range(READS_A_ROUND):
            try:
                posted, outgoing, hop, data = _decode(self._worker.inbox.recv(4 * MAX_MESSAGE))
            except (OSError, msgspec.DecodeError):
                return
            if time.time() - posted > _STALE_AFTER:
                continue
            if outgoing:
                self._network.send(data, hop)
            else:
                self._receiver.receive(data, hop)
