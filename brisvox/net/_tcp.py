"""Making TCP connections, and setting them up for audio."""

import socket
import sys
from contextlib import suppress

import trio

from brisvox._tasks import open_plain_nursery
from brisvox.net._resolver import resolve

_NEXT_ADDRESS_AFTER = 0.25
_MAX_UNSENT = 16 * 1024
_NOTSENT_LOWAT = {"linux": 25, "darwin": 0x201}  # some builds of Python lack the constant, and Trio then skips it


async def open_tcp(host: str, port: int) -> trio.SocketStream:
    """Like ``trio.open_tcp_stream``, but the look-up is that of ``resolve``, and needs none of Trio's default threads.

    Each address gets a short start on the next, and the first to connect is used. Raises ``OSError`` if none does.
    """
    addresses = await resolve(host)
    streams: list[trio.SocketStream] = []
    errors: list[OSError] = []

    async def attempt(address: str, failed: trio.Event) -> None:
        try:
            streams.append(await trio.open_tcp_stream(address, port))
        except OSError as error:
            errors.append(error)
            failed.set()
        else:
            attempts.cancel_scope.cancel()

    try:
        async with open_plain_nursery() as attempts:
            for address in addresses:
                failed = trio.Event()
                attempts.start_soon(attempt, address, failed)
                with trio.move_on_after(_NEXT_ADDRESS_AFTER):
                    await failed.wait()
        if not streams:
            raise errors[0]
        return streams.pop(0)
    finally:
        for unused in streams:
            unused.socket.close()


def limit_unsent(stream: trio.abc.Stream) -> None:
    """Keep the kernel from swallowing minutes of audio for a stalled peer before a write blocks.

    This sets ``TCP_NOTSENT_LOWAT``. It does nothing where the stream or the system has no such option.
    """
    while isinstance(stream, trio.SSLStream):
        stream = stream.transport_stream
    option = getattr(socket, "TCP_NOTSENT_LOWAT", _NOTSENT_LOWAT.get(sys.platform))
    if option is not None and isinstance(stream, trio.SocketStream):
        with suppress(OSError):
            stream.setsockopt(socket.IPPROTO_TCP, option, _MAX_UNSENT)
