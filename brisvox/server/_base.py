"""What a server does whoever speaks HTTP for it: routing, admission, one task for each call, metrics and stopping."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Self

import trio

from brisvox._tasks import open_plain_nursery
from brisvox._types.dialling import DialRequest, DialResult, Dials
from brisvox._types.transport import Transport
from brisvox.errors import TransportError
from brisvox.net._http import Refused
from brisvox.net._socket import ConnectFailed, MessageSocket
from brisvox.server._acceptor import Acceptor
from brisvox.server._admission import Admission, call_limit, watch_lag
from brisvox.server._application import Answerer
from brisvox.server._background_logs import lines_dropped
from brisvox.server._carrier_callbacks import ExpectedStream
from brisvox.server._handler_runner import HandlerRunner
from brisvox.server._logs import RefusalLog
from brisvox.server._metrics import Metrics, Samples
from brisvox.server._options import Credentials, ServerOptions
from brisvox.server._ports import SideListeners, port_of
from brisvox.server._routes import Routes, TransportOpener
from brisvox.server._shutdown import Shutdown
from brisvox.server._spent import SpentWebhooks
from brisvox.transports import AudioSocketTransport

if TYPE_CHECKING:
    from brisvox.server._sip import SipService

_POLICY_VIOLATION = 1008
_DRAIN_POLL = 0.05

Upgrade = Callable[[], Awaitable[MessageSocket]]
"""Accepts the WebSocket that a request has asked for."""


class BaseServer(Dials, ABC):
    """A subclass gives each HTTP request to ``_routes``, and each upgrade that they allow to ``_take_call``."""

    takes_calls = True
    _nursery: trio.Nursery

    def __init__(
        self,
        answerer: Answerer,
        options: ServerOptions,
        credentials: Credentials,
        listeners: SideListeners,
        *,
        shared: bool = False,
        spent: SpentWebhooks | None = None,
    ) -> None:
        audiosocket, metrics, sip = listeners
        self._answerer = answerer
        self._options = options
        self._audiosocket_listener = audiosocket
        self._metrics_listener = metrics
        self._shared = shared  # other processes accept from the same listeners
        self._metrics = Metrics()
        self._refusals = RefusalLog()
        self._handler_runner = HandlerRunner(answerer.answer, self._metrics, tracing=options.tracing)
        self._admission = Admission(call_limit(options), options.max_lag)
        self._routes = Routes(options, credentials, self._admission, spent, shared=shared)
        self._acceptor = Acceptor(options.max_handshakes, options.handshake_timeout, self._refused, self._should_defer)
        self._shutdown = Shutdown()
        self._draining = trio.Event()
        self._stopped = trio.Event()
        self._prefix = ""  # the path at which an ASGI host has mounted us
        self._sip: SipService | None = None
        if sip is not None:
            from brisvox.server import _sip

            answer = self._answer if self.takes_calls else None
            self._sip = _sip.SipService(sip, self._admission, answer, self._refused, auth=options.auth)
        self.sip_port = port_of(sip.sockets.udp if sip else None)
        self.audiosocket_port = port_of(audiosocket)
        self.metrics_port = port_of(metrics)

    @property
    def calls(self) -> int:
        """The number of calls in progress."""
        return self._admission.calls

    @property
    def calls_ended(self) -> int:
        """The number of admitted calls that are over, for whatever reason."""
        return self._admission.ended

    def samples(self) -> Samples:
        """This process's metrics, as ``{metric: {label: value}}``. Read them at once: later calls change the values.

        Names are those of ``docs/server.md`` without ``brisvox_`` and ``_total``. A metric with no label uses ``""``. A
        histogram has a count under each bucket's index, and ``"sum"``.
        """
        readings = {
            "workers": 1,
            "calls_active": self.calls,
            "handshakes_active": self._acceptor.handshakes.count,
            "log_lines_dropped": lines_dropped(),
        }
        samples = self._metrics.samples | {name: {"": value} for name, value in readings.items()}
        return {**samples, **self._sip.samples()} if self._sip else samples

    async def drain(self) -> None:
        """Stop gracefully, and return once the server has stopped.

        New calls and ``/readyz`` get 503 from now on. Running calls have ``drain_timeout`` seconds to finish, and are
        then cancelled. Those still running 20 s before that, or halfway if that is later, say goodbye and hang up.
        Cancelling this wait does not stop the drain, and a second call does not extend it.
        """
        self._refuse_new_calls()
        self._shutdown.drain(self._options.drain_timeout)
        await self._stopped.wait()

    async def stop(self) -> None:
        """Like ``drain``, but running calls say goodbye now, and are cancelled after 8 s. It may cut a drain short."""
        self._refuse_new_calls()
        self._shutdown.stop()
        await self._stopped.wait()

    async def run(self, *, task_status: trio.TaskStatus[Self] = trio.TASK_STATUS_IGNORED) -> None:
        """Serve until drained or cancelled. ``serve`` calls this; an application does not need to."""
        try:
            with self._shutdown.scope:
                async with open_plain_nursery() as nursery:
                    self._nursery = nursery
                    if self._sip:
                        await nursery.start(self._sip.run)
                    nursery.start_soon(self._shutdown.request_goodbyes_when_due)
                    nursery.start_soon(self._drain_if_app_fails)
                    nursery.start_soon(watch_lag, self._admission, self._metrics, self._wait_for_other_loop)
                    self._start_http(nursery)
                    if self._audiosocket_listener:
                        nursery.start_soon(self._acceptor.serve, self._audiosocket_listener, self._take_audiosocket)
                    if self._metrics_listener:
                        from brisvox.server._prometheus import serve_metrics

                        nursery.start_soon(serve_metrics, self._metrics_listener, self.samples)
                    self._answerer.dial_with(self._dial)
                    task_status.started(self)
                    await self._draining.wait()
                    while self.calls:  # noqa: ASYNC110
                        await trio.sleep(_DRAIN_POLL)
                    if self._sip:
                        await self._sip.wait_for_other_workers()
                    self._shutdown.scope.cancel()
        finally:
            self._admission.draining = True
            self._stopped.set()

    @abstractmethod
    def _start_http(self, nursery: trio.Nursery) -> None:
        """Begin to take requests, in tasks of ``nursery``."""

    async def _wait_for_other_loop(self) -> None:
        """If another event loop carries the callers' audio, wait for its next round, so that its lag counts too."""

    async def _drain_if_app_fails(self) -> None:
        await self._answerer.wait_failed()
        await self.drain()

    def _refuse_new_calls(self) -> None:
        self._admission.draining = True
        self._draining.set()
        if self._sip:
            self._sip.drain()

    async def _dial(self, request: DialRequest) -> DialResult:
        from brisvox.server import _dialling as dialling

        transport = dialling.outbound(request, self._routes.callbacks, self._prefix, self._sip)
        return await dialling.place(transport, self._answer, self._admission, self._metrics, self._nursery)

    async def _take_call(
        self, opener: TransportOpener, upgrade: Upgrade, on_open: Callable[[Transport], None] = lambda _: None
    ) -> None:
        """Raises ``Refused`` only before the upgrade."""
        expected = opener if isinstance(opener, ExpectedStream) else None
        if not (expected or self.takes_calls):
            raise Refused(503, "outbound_only", "this server only places calls")
        with nullcontext() if expected else self._admission.slot():  # an expected stream's call has its slot already
            try:
                transport = await _open_transport(opener, await upgrade())
            except Refused as refusal:
                self._refused(refusal)
            except (TransportError, ConnectFailed) as error:
                self._refused(Refused(400, "no_start", str(error)))
            else:
                on_open(transport)
                await (expected.hand_over() if expected else self._answer(transport))

    async def _take_audiosocket(self, stream: trio.SocketStream, address: str) -> None:
        self._admission.check()
        try:
            with self._acceptor.handshakes.slot(address):
                transport = await AudioSocketTransport.accept(stream, within=self._options.handshake_timeout)
        except TransportError as error:
            raise Refused(400, "no_start", str(error)) from error
        with self._admission.slot():
            await self._answer(transport)

    async def _answer(self, transport: Transport) -> None:
        with self._shutdown.covering(transport):
            await self._handler_runner.run(transport)

    def _should_defer(self) -> bool:
        """A worker that would refuse a call lets the other workers accept it first."""
        return self._shared and self._admission.refusal is not None

    def _refused(self, refusal: Refused) -> None:
        self._metrics.add("refusals", refusal.kind)
        self._refusals.note(refusal)


async def _open_transport(opener: TransportOpener, socket: MessageSocket) -> Transport:
    try:
        return await opener(socket)
    except BaseException as error:
        await socket.aclose(_POLICY_VIOLATION, str(error) if isinstance(error, Refused) else "")
        raise
