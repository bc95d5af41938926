"""One call's handler, watched and contained."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib import import_module

import trio

from brisvox.errors import BrisvoxError
from brisvox.model.transport import Transport
from brisvox.server.logs import current_call_id
from brisvox.server.metrics import Tally
from brisvox.tasks import offload

logger = logging.getLogger(__name__)

Handler = Callable[[Transport], Awaitable[object]]


class Answerer:
    def __init__(self, handler: Handler, tally: Tally, *, tracing: bool) -> None:
        self._handler, self._tally = handler, tally
        self._can_resample = False
        self._trace: Callable[[Transport], AbstractContextManager[object]] = nullcontext
        if tracing:
            from brisvox.server.tracing import trace_call

            self._trace = trace_call

    async def answer(self, transport: Transport) -> None:
        """Run the handler, log what it raises, and close the transport."""
        current_call_id.set(transport.call_id)
        log = logging.LoggerAdapter(logger, {"call_id": transport.call_id})
        log.info("answering a call by %s", transport.caller.transport)
        self._tally.add("calls_started", transport.caller.transport)
        transport.watchers.append(self._tally.watch)
        started = trio.current_time()
        try:
            await self._load_resampler(transport)
            with self._trace(transport):
                await self._handler(transport)
        except (Exception, SystemExit) as error:
            self._tally.add("handler_failures")
            if isinstance(error, BrisvoxError):
                log.error("the call failed: %s", error)
            else:
                log.exception("the call's handler failed")
        finally:
            await transport.aclose()
            log.info("closed after %.1f s", trio.current_time() - started)

    async def _load_resampler(self, transport: Transport) -> None:
        """Importing numpy on the loop would stall every call, and at start-up would cost G.711 servers for nothing."""
        formats = transport.capabilities.input_format, transport.capabilities.output_format
        if not self._can_resample and any(format.encoding == "pcm16" for format in formats):
            await offload(partial(import_module, "brisvox.audio.resample"))
            self._can_resample = True
