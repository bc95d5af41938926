"""TLS for outgoing connections."""

import encodings.idna  # noqa: F401 - ssl would import it on the loop, at the first connection
import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import trio

from brisvox._tasks import offload
from brisvox.net._scratch import SIZE, scratch

_SLICE = 4 * 1024  # a memory BIO never shrinks, so it is given little at a time: 30 KB less for each session
_WRITE_SLICE = 8 * 1024  # holds a batch of the caller's audio

_contexts: dict[tuple[str | None, ...], ssl.SSLContext] = {}


def tls_context(scheme: Literal["wss", "https"] = "wss") -> ssl.SSLContext:
    """The shared client context. It trusts the system's authorities, or ``SSL_CERT_FILE`` and ``SSL_CERT_DIR``.

    The first call takes tens of milliseconds, so make it off the event loop. Each scheme has its own, because an
    HTTP client sets ALPN on the context that it is given, which would change every later WebSocket's handshake.
    """
    key = _key(scheme)
    if key not in _contexts:
        context = ssl.create_default_context()
        context.options |= ssl.OP_NO_RENEGOTIATION  # a write must never have to wait for a read
        _contexts.setdefault(key, context)
    return _contexts[key]


async def load_tls_context() -> ssl.SSLContext:
    """``tls_context()``, built in a thread if nobody has built it yet."""
    return _contexts.get(_key("wss")) or await offload(tls_context)


def _key(scheme: str) -> tuple[str | None, ...]:
    return scheme, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")


class Tls:
    """A client's TLS session, as bytes in and bytes out.

    A non-blocking ``SSLSocket`` would not do: after a blocked write it must be given the same data again.
    """

    __slots__ = ("_incoming", "_outgoing", "_scratch", "_session", "ended")

    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._scratch = scratch()
        self.ended = False

    async def handshake(self, stream: trio.SocketStream) -> None:
        while not self._advance_handshake():
            await stream.send_all(self._outgoing.read())
            if data := await stream.receive_some(_SLICE):
                self._incoming.write(data)
            else:
                self._incoming.write_eof()
        # Our last handshake message stays in the outgoing buffer, and is sent with the first write.

    def _advance_handshake(self) -> bool:
        try:
            self._session.do_handshake()
        except ssl.SSLWantReadError:
            return False
        return True

    def encrypt(self, data: bytes) -> bytes:
        if len(data) > _WRITE_SLICE:
            return _in_slices(self.encrypt, data, _WRITE_SLICE)
        self._session.write(data)
        return self._outgoing.read()

    def decrypt(self, data: bytes) -> bytes:
        """The text of every record that ``data`` completes. A close_notify or a bad record sets ``ended``."""
        if len(data) > _SLICE:
            return _in_slices(self.decrypt, data, _SLICE)
        incoming = self._incoming
        text = b""
        incoming.write(data)
        try:
            # Each read takes one whole record. Asking first saves raising an exception for every message.
            while incoming.pending and not self.ended:
                size: int = self._session.read(SIZE, self._scratch)  # type: ignore[assignment]  # with a buffer, it is the size
                self.ended = not size
                text += self._scratch[:size]
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError:
            self.ended = True
        return text

    def close_notify(self) -> bytes:
        with suppress(ssl.SSLError):  # raised because the peer's close_notify has not come; we do not wait for it
            self._session.unwrap()
        return self._outgoing.read()


def _in_slices(convert: Callable[[bytes], bytes], data: bytes, size: int) -> bytes:
    return b"".join([convert(data[start : start + size]) for start in range(0, len(data), size)])
