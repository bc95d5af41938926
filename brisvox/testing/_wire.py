"""What the fake servers share: a session on a socket, in memory or on loopback."""

import ssl
from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

import msgspec
import trio
from trio_websocket import WebSocketRequest

from brisvox._tasks import open_plain_nursery
from brisvox.errors import ConfigError
from brisvox.net._memory import MemorySocket, socket_pair
from brisvox.net._socket import ConnectFailed, MessageSocket, SocketClosed
from brisvox.net.trio_ws import TrioWebSocket, serve_trio_websocket
from brisvox.testing._service import FakeService, FakeSession, SessionDropped
from brisvox.testing._shapes import Json, MessageRefused, parse

_EXPIRY_WARNING = 50.0
_LONGEST_HANG = 60.0


class MessageIgnored(MessageRefused):
    """A message that the real service drops without telling the client."""


class WireSession(FakeSession):
    """A session of a fake server. It checks each message as strictly as the real service does.

    Besides what ``FakeSession`` has, ``url`` and ``headers`` hold the client's upgrade request. Header names are in
    lower case.
    """

    _binary = False

    def __init__(self, service: "WireService[Any]", socket: MessageSocket, url: str, headers: Mapping[str, str]):
        super().__init__(service)
        self.url = url
        self.headers = {name.lower(): value for name, value in headers.items()}
        self._socket = socket
        self._takes_key = service._takes_key
        self._reading = trio.CancelScope()
        self._resumed = trio.Event()

    async def run(self) -> None:
        """Serve the connection until either end closes it, or until cancelled. The service calls this."""
        code = 1001
        reason = ""
        try:
            self._handle_upgrade()
            if (limit := self._service.session_limit) is not None:
                warning = min(_EXPIRY_WARNING, limit / 2)
                self._timers.after(limit - warning, partial(self.go_away, warning))
            async with open_plain_nursery() as nursery:
                nursery.start_soon(self._read_all, nursery.cancel_scope)
                await self._timers.run()
        except* SessionDropped as ends:  # it may come together with a cancellation
            end = cast(SessionDropped, ends.exceptions[0])
            code = end.code
            reason = end.reason
        finally:
            self.closed_at = trio.current_time()
            await self._socket.aclose(code, reason)

    def slow_pongs(self, seconds: float) -> None:
        if not isinstance(self._socket, MemorySocket):
            raise ConfigError("pongs can be held back only in memory: on loopback, use stop_reading()")
        self._socket.pong_delay = seconds

    def stop_reading(self) -> None:
        if isinstance(self._socket, MemorySocket):
            self._socket.reading = False
        else:
            self._reading.cancel()

    def resume_reading(self) -> None:
        if isinstance(self._socket, MemorySocket):
            self._socket.reading = True
        elif self._reading.cancel_called:
            self._resumed.set()
            self._reading = trio.CancelScope()
            self._resumed = trio.Event()

    async def _read_all(self, session: trio.CancelScope) -> None:
        with suppress(SocketClosed):
            while True:
                resumed = self._resumed
                with self._reading:
                    await self._socket.read_into(self._receive)
                await resumed.wait()
        session.cancel()

    def _receive(self, raw: bytes, binary: bool) -> None:
        message: Json = {}
        audio = None
        try:
            try:
                message = parse(raw)
                audio = self._read(message)
            finally:
                if audio is None:
                    self._record(self.received, message)
                else:
                    self._record(self.audio_received, audio)
            if self._muted:
                return
            if audio is None:
                self._handle(message)
            else:
                self.model.hear(audio)
        except MessageIgnored as ignored:
            if not self._muted and str(ignored) not in self._service.refusals[-1:]:
                self._note_refusal(ignored)
        except MessageRefused as refusal:
            if not self._muted:
                self._note_refusal(refusal)
                self._refuse(refusal, message)

    def _deliver(self, message: Any) -> None:
        self._socket.send(message if isinstance(message, bytes) else msgspec.json.encode(message), binary=self._binary)

    def _account_fault(self, key: str) -> str | None:
        """Why a client with this key is turned away, if it is."""
        fault = self._service.account_fault if self._takes_key(key) else "key"
        if fault:
            code = "invalid_api_key" if fault == "key" else "insufficient_quota"
            self._note_refusal(MessageRefused(code, "the connection was turned away"))
        return fault

    @abstractmethod
    def _handle_upgrade(self) -> None:
        """Judge the upgrade request, and send what comes first."""

    @abstractmethod
    def _read(self, message: Json) -> bytes | None:
        """Check a message. Return its audio, if it is an audio message."""

    @abstractmethod
    def _handle(self, message: Json) -> None: ...

    @abstractmethod
    def _refuse(self, refusal: MessageRefused, message: Json) -> None:
        """Tell the client."""


W = TypeVar("W", bound=WireSession)


class WireService(FakeService[W]):
    """The base of ``FakeRealtime`` and ``FakeGemini``: a fake server that speaks a vendor's WebSocket protocol.

    Besides what ``FakeService`` has, ``api_key`` is the only key that it accepts. None means any key that is not empty,
    and on loopback also no key, since a provider sends none there unless it is told to.
    """

    api_key: str | None = None
    _session_type: type[W]
    _path: str
    _listening = False

    @asynccontextmanager
    async def dial(self, url: str, headers: Mapping[str, str]) -> AsyncIterator[MessageSocket]:
        """Open a connection in memory, and give the client's socket. ``provider()`` passes this as ``dial``.

        The server's side runs inside the block, and ends with it. A refused attempt raises ``ConnectFailed``.
        """
        await self._admit_client(url, headers)
        near, far = socket_pair()
        with self._serving(self._session_type(self, far, url, headers)) as session:
            async with open_plain_nursery() as nursery:
                nursery.start_soon(session.run)
                try:
                    yield near
                finally:
                    await near.aclose()
                    nursery.cancel_scope.cancel()

    @asynccontextmanager
    async def listen(self, ssl_context: ssl.SSLContext | None = None) -> AsyncIterator[str]:
        """Serve on a free loopback port for the length of the block, and give the URL for ``provider(url=...)``.

        It takes any number of connections, over TLS if there is an ``ssl_context``. Leaving the block closes them. Use
        the real clock: the mock clock jumps ahead while a socket is waited for.
        """
        self._listening = True
        async with open_plain_nursery() as nursery:
            server = await nursery.start(
                partial(serve_trio_websocket, self._answer, "127.0.0.1", 0, ssl_context=ssl_context)
            )
            yield f"{'wss' if ssl_context else 'ws'}://127.0.0.1:{server.port}{self._path}"
            nursery.cancel_scope.cancel()

    async def _answer(self, request: WebSocketRequest) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in request.headers}
        try:
            with trio.fail_after(_LONGEST_HANG):  # the library does not say when a client that waits has given up
                await self._admit_client(request.path, headers)
        except (ConnectFailed, trio.TooSlowError) as refusal:
            wait = getattr(refusal, "retry_after", 0)
            extra_headers = [(b"Retry-After", b"%d" % wait)] if wait else []
            await request.reject(getattr(refusal, "status", None) or 504, extra_headers=extra_headers)
            return
        socket = TrioWebSocket(await request.accept())
        with self._serving(self._session_type(self, socket, request.path, headers)) as session:
            await session.run()

    async def _admit_client(self, url: str, headers: Mapping[str, str]) -> None:
        await self._admit()
        if status := self._upgrade_status(url, {name.lower(): value for name, value in headers.items()}):
            self.refusals.append(f"http_{status}: the connection was turned away")
            raise ConnectFailed(f"the server refused the connection with HTTP {status}", status=status)

    def _upgrade_status(self, url: str, headers: Mapping[str, str]) -> int | None:
        """The HTTP status with which this request is refused, if the service judges it before the upgrade."""
        return None

    def _takes_key(self, key: str) -> bool:
        return key == self.api_key if self.api_key is not None else bool(key) or self._listening

    def _connection(self, options: Mapping[str, Any]) -> dict[str, Any]:
        in_memory = {} if "url" in options else {"url": f"ws://127.0.0.1{self._path}", "dial": self.dial}
        key = {} if "credentials" in options else {"api_key": self.api_key or "test-key"}
        return {**key, **in_memory, **options}
