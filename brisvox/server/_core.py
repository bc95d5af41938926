"""The server: from listening sockets to one handler task a call."""

from typing import Any

import trio

from brisvox._tasks import open_plain_nursery
from brisvox._types.transport import Transport
from brisvox.errors import TransportError
from brisvox.net._http import Refused, Request, Response
from brisvox.net._socket import ConnectFailed
from brisvox.net._websocket import accept_websocket
from brisvox.server._acceptor import Reception
from brisvox.server._admission import Admission, call_limit, watch_lag
from brisvox.server._browser import page_link
from brisvox.server._handler_runner import Answerer, Handler
from brisvox.server._logs import RefusalLog
from brisvox.server._metrics import Samples, Tally
from brisvox.server._options import Credentials, ServerOptions
from brisvox.server._ports import Listeners, local_url, open_listeners, port_of
from brisvox.server._routes import Opener, Routes
from brisvox.transports import AudioSocketTransport
from brisvox.transports._limits import MAX_MESSAGE

_POLICY_VIOLATION = 1008
_DRAIN_POLL = 0.05


async def serve(
    handler: Handler,
    *,
    credentials: Credentials | None = None,
    task_status: "trio.TaskStatus[Server]" = trio.TASK_STATUS_IGNORED,
    **options: Any,
) -> None:
    """Run ``handler(transport)`` for each authenticated caller, until cancelled or drained.

    ``options`` are the fields of ``ServerOptions``. ``nursery.start`` returns the ``Server``. What a handler raises is
    logged and ends only its call, and its transport is closed when it returns.
    """
    settled = ServerOptions(**options)
    with open_listeners(settled) as listeners:
        await Server(handler, settled, credentials or Credentials(), listeners).run(task_status=task_status)


class Server:
    """A running server. ``shared`` says that other processes accept from the same listeners."""

    def __init__(
        self,
        handler: Handler,
        options: ServerOptions,
        credentials: Credentials,
        listeners: Listeners,
        *,
        shared: bool = False,
    ) -> None:
        self._options = options
        self._listeners = listeners
        self._tally = Tally()
        self._refusals = RefusalLog()
        self._answerer = Answerer(handler, self._tally, tracing=options.tracing)
        self._admission = admission = Admission(call_limit(options), options.max_lag)
        self._routes = Routes(options, credentials, admission)
        self._reception = Reception(
            options.max_handshakes, options.handshake_timeout, self._refused, lambda: shared and bool(admission.refusal)
        )
        self._running = trio.CancelScope()
        self._stopped = trio.Event()
        self.port: int = listeners.http.getsockname()[1]
        self.audiosocket_port = port_of(listeners.audiosocket)
        self.metrics_port = port_of(listeners.metrics)

    @property
    def link(self) -> str:
        """The page's address on this machine, with the token that lets it call."""
        return page_link(local_url(self._listeners.http), self._routes.browser_token)

    @property
    def calls(self) -> int:
        """The number of calls in progress."""
        return self._admission.calls

    @property
    def calls_ended(self) -> int:
        return self._admission.ended

    def samples(self) -> Samples:
        """The metrics as they stand."""
        gauges = {"workers": 1, "calls_active": self.calls, "handshakes_active": self._reception.lobby.count}
        return self._tally.samples | {name: {"": value} for name, value in gauges.items()}

    async def drain(self) -> None:
        """Refuse new calls, give running ones ``drain_timeout`` to finish, end the rest, and stop the server."""
        self._admission.draining = True
        self._running.deadline = min(self._running.deadline, trio.current_time() + self._options.drain_timeout)
        await self._stopped.wait()

    async def run(self, *, task_status: "trio.TaskStatus[Server]" = trio.TASK_STATUS_IGNORED) -> None:
        listeners = self._listeners
        try:
            with self._running:
                async with open_plain_nursery() as nursery:
                    nursery.start_soon(watch_lag, self._admission, self._tally)
                    nursery.start_soon(self._reception.serve_http, listeners.http, self._take_request)
                    if listeners.audiosocket:
                        nursery.start_soon(self._reception.serve, listeners.audiosocket, self._take_audiosocket)
                    if listeners.metrics:
                        from brisvox.server._prometheus import serve_metrics

                        nursery.start_soon(serve_metrics, listeners.metrics, self.samples)
                    task_status.started(self)
                    while self.calls or not self._admission.draining:  # noqa: ASYNC110
                        await trio.sleep(_DRAIN_POLL)
                    self._running.cancel()
        finally:
            self._stopped.set()

    async def _take_request(self, request: Request, stream: trio.SocketStream) -> Response | None:
        outcome = self._routes.route(request)
        if isinstance(outcome, Response):
            return outcome
        with self._admission.place():
            try:
                transport = await _open_transport(outcome, request, stream)
            except Refused as refusal:
                self._refused(refusal)
            except (TransportError, ConnectFailed) as error:
                self._refused(Refused(400, "no_start", str(error)))
            else:
                await self._answerer.answer(transport)
        return None

    async def _take_audiosocket(self, stream: trio.SocketStream, address: str) -> None:
        self._admission.check()
        try:
            with self._reception.lobby.wait(address):
                transport = await AudioSocketTransport.accept(stream, within=self._options.handshake_timeout)
        except TransportError as error:
            raise Refused(400, "no_start", str(error)) from error
        with self._admission.place():
            await self._answerer.answer(transport)

    def _refused(self, refusal: Refused) -> None:
        self._tally.add("refusals", refusal.kind)
        self._refusals.note(refusal)


async def _open_transport(opener: Opener, request: Request, stream: trio.SocketStream) -> Transport:
    socket = await accept_websocket(stream, request.raw, max_message=MAX_MESSAGE)
    try:
        return await opener(socket)
    except BaseException as error:
        await socket.aclose(_POLICY_VIOLATION, str(error) if isinstance(error, Refused) else "")
        raise
