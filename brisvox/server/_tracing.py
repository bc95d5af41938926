"""OpenTelemetry spans for a call, its turns and its tools. They hold no words, arguments or phone numbers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from brisvox._types import events
from brisvox._types.transport import Transport
from brisvox.errors import missing_extra

try:
    from opentelemetry import trace
except ImportError:
    raise missing_extra("tracing", "otel") from None


@contextmanager
def trace_call(transport: Transport) -> Iterator[None]:
    """The call's span is current inside the block, so spans that tools make join its trace."""
    tracer = trace.get_tracer("brisvox")
    attributes = {"brisvox.call_id": transport.call_id, "brisvox.transport": transport.caller.transport}
    # An application's exception may quote the caller, so its text is not recorded.
    with tracer.start_as_current_span(
        "call", kind=trace.SpanKind.SERVER, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as span:
        spans = _Spans(tracer, span)
        transport.watchers.append(spans.watch)
        try:
            yield
        except Exception as error:
            span.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise
        finally:
            spans.close()


class _Spans:
    """Makes spans from a call's events.

    A turn's span runs from the caller's first sound to the last event before they speak again.
    """

    def __init__(self, tracer: trace.Tracer, call: trace.Span) -> None:
        self._tracer = tracer
        self._call = call
        self._turn: trace.Span | None = None
        self._last_active = 0
        self._tools: dict[str, trace.Span] = {}

    def watch(self, event: events.CallEvent) -> None:
        match event:
            case events.CallerStarted(barge_in=barge_in):
                if barge_in:
                    self._active_turn().set_attribute("brisvox.interrupted", True)
                self._end_turn()
                self._active_turn()
            case events.CallerStopped():
                self._active_turn().add_event("caller stopped")
            case events.AgentStarted(delay=delay):
                self._active_turn().add_event("agent started", {} if delay is None else {"brisvox.delay": delay})
            case events.AgentSaid():
                self._active_turn()
            case events.ToolStarted(call=call):
                self._tools[call.call_id] = self._start_tool(call.name)
            case events.ToolFinished(record=record):
                span = self._tools.pop(record.call_id, None) or self._start_tool(record.name)
                span.set_attribute("brisvox.outcome", record.outcome)
                if record.outcome in ("failed", "unknown"):
                    span.set_status(trace.StatusCode.ERROR)
                span.end()
            case events.ProviderConnected(provider=provider, model=model, why=why):
                self._call.set_attributes({"gen_ai.provider.name": provider, "gen_ai.request.model": model})
                self._call.add_event("provider connected", {"brisvox.why": why})
            case events.ProviderLost(provider=provider):
                self._call.add_event("provider lost", {"gen_ai.provider.name": provider})
            case events.CallEnded(reason=reason, report=report):
                self._call.set_attribute("brisvox.end_reason", reason)
                if report.error:
                    self._call.set_status(trace.StatusCode.ERROR, reason)

    def close(self) -> None:
        while self._tools:
            self._tools.popitem()[1].end()
        self._end_turn()

    def _start_tool(self, name: str) -> trace.Span:
        parent = trace.set_span_in_context(self._active_turn())
        return self._tracer.start_span("tool", parent, attributes={"gen_ai.tool.name": name})

    def _active_turn(self) -> trace.Span:
        if self._turn is None:
            # Events come from tasks in which the call's span is not current, so each span is given its parent.
            self._turn = self._tracer.start_span("turn", trace.set_span_in_context(self._call))
        self._last_active = time.time_ns()
        return self._turn

    def _end_turn(self) -> None:
        if self._turn is not None:
            self._turn.end(self._last_active)
            self._turn = None
