"""Events out, and the figures that make the call's report."""

import logging
from collections import Counter, deque
from datetime import UTC, datetime
from typing import Self

import trio

from brisvox._types.entries import Entry
from brisvox._types.events import AgentStarted, CallEnded, CallEvent, EventsLost, Problem, ProviderLost, ToolFinished
from brisvox._types.options import CallOptions
from brisvox._types.report import CallReport, EndReason
from brisvox._types.tools import ToolRecord
from brisvox._types.transport import Transport
from brisvox._types.usage import Usage

MAX_EVENTS = 256
_MAX_RECORDS = 10_000
_LOGS_PER_KIND = 5
logger = logging.getLogger("brisvox.call")


class Events:
    """The call's events, for one reader. If it falls behind, the oldest go and ``EventsLost`` says how many."""

    def __init__(self) -> None:
        self._send, self._receive = trio.open_memory_channel[CallEvent](MAX_EVENTS)
        self._lost = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> CallEvent:
        if self._lost:
            await trio.lowlevel.checkpoint()
            lost, self._lost = self._lost, 0
            return EventsLost(lost)
        return await self._receive.__anext__()

    def _put(self, event: CallEvent) -> None:
        try:
            self._send.send_nowait(event)
        except trio.WouldBlock:
            self._receive.receive_nowait()
            self._send.send_nowait(event)
            self._lost += 1
        if isinstance(event, CallEnded):
            self._send.close()


class Reporter:
    def __init__(self, transport: Transport, options: CallOptions) -> None:
        self.events = Events()
        self.digits = deque[str](maxlen=_MAX_RECORDS)
        self.log = logging.LoggerAdapter(logger, {"call_id": transport.call_id})
        self._transport, self._prices = transport, options.prices
        self._started, self._started_at = datetime.now(UTC), trio.current_time()
        self._counters = Counter[str]()
        self._usage: dict[str, Usage] = {}
        self._tools = deque[ToolRecord](maxlen=_MAX_RECORDS)
        self._delays = deque[float](maxlen=_MAX_RECORDS)

    def since_start(self, time: float) -> float:
        return round(max(0.0, time - self._started_at), 3)

    def count(self, counter: str, amount: int = 1) -> None:
        if amount:
            self._counters[counter] += amount

    def bill(self, model: str, usage: Usage) -> None:
        self._usage[model] = self._usage.get(model, Usage()) + usage

    def problem(self, kind: str, detail: str) -> None:
        self.count(kind)
        if self._counters[kind] <= _LOGS_PER_KIND:
            self.log.warning("%s: %s", kind, detail)
        self.emit(Problem(kind, detail))

    def emit(self, event: CallEvent) -> None:
        match event:
            case AgentStarted(delay=float(delay)):
                self._delays.append(delay)
            case ToolFinished():
                self._tools.append(event.record)
            case ProviderLost():
                self.log.warning("lost %s: %s", event.provider, event.cause)
        self.events._put(event)
        for watcher in tuple(self._transport.watchers):
            try:
                watcher(event)
            except Exception:
                self._transport.watchers.remove(watcher)
                self.log.exception("an event watcher failed and was removed")

    def report(
        self, transcript: tuple[Entry, ...], until: float, reason: EndReason | None, error: str | None
    ) -> CallReport:
        priced = self._prices and self._usage.keys() <= self._prices.keys()
        return CallReport(
            call_id=self._transport.call_id,
            caller=self._transport.caller,
            started=self._started,
            seconds=self.since_start(until),
            end_reason=reason,
            error=error,
            transcript=transcript,
            tools=tuple(self._tools),
            digits=tuple(self.digits),
            delays=tuple(self._delays),
            usage_by_model=dict(self._usage),
            cost=sum((self._prices[m].cost(usage) for m, usage in self._usage.items()), 0.0) if priced else None,
            counters=dict(self._counters + Counter(self._transport.counters)),
        )
