"""Metrics, kept as plain numbers so that those of several workers can be added up."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping

import attrs

from brisvox._types import events

Samples = Mapping[str, Mapping[str, float]]
"""Values by metric, then by the value of its label or, in a histogram, by bucket."""


@attrs.frozen
class Metric:
    help: str
    label: str = ""
    gauge: bool = False
    buckets: tuple[float, ...] = ()


METRICS = {
    "workers": Metric("Processes that are serving.", gauge=True),
    "calls_active": Metric("Calls in progress.", gauge=True),
    "handshakes_active": Metric("Connections that are not yet calls.", gauge=True),
    "calls_started": Metric("Calls given to the handler.", "transport"),
    "calls_ended": Metric("Calls that ended.", "reason"),
    "call_seconds": Metric("The length of the calls that ended."),
    "handler_failures": Metric("Handlers that raised an exception."),
    "refusals": Metric("Requests and calls that were refused.", "reason"),
    "barge_ins": Metric("Times that a caller interrupted."),
    "tool_calls": Metric("Tool calls.", "outcome"),
    "provider_sessions": Metric("Provider sessions put to use.", "why"),
    "provider_losses": Metric("Provider sessions that failed.", "provider"),
    "usage": Metric("What providers billed for in the calls that ended.", "kind"),
    "call_counters": Metric("The counters in the reports of the calls that ended.", "counter"),
    "answer_delay_seconds": Metric(
        "From the end of a caller's speech to the answer's first audio.",
        buckets=(0.2, 0.4, 0.6, 0.8, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0),
    ),
    "loop_lag_seconds": Metric(
        "How late the event loop runs.", buckets=(0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0)
    ),
}


class Tally:
    def __init__(self) -> None:
        self.samples: dict[str, dict[str, float]] = {name: defaultdict(float) for name in METRICS}

    def add(self, name: str, label: str = "", amount: float = 1) -> None:
        self.samples[name][label] += amount

    def observe(self, name: str, value: float) -> None:
        self.add(name, str(bisect_left(METRICS[name].buckets, value)))
        self.add(name, "sum", value)

    def merge(self, samples: Samples) -> None:
        for name, values in samples.items():
            for label, amount in values.items():
                self.add(name, label, amount)

    def watch(self, event: events.CallEvent) -> None:
        match event:
            case events.CallerStarted(barge_in=True):
                self.add("barge_ins")
            case events.AgentStarted(delay=delay) if delay is not None:
                self.observe("answer_delay_seconds", delay)
            case events.ToolFinished(record=record):
                self.add("tool_calls", record.outcome)
            case events.ProviderConnected(why=why):
                self.add("provider_sessions", why)
            case events.ProviderLost(provider=provider):
                self.add("provider_losses", provider)
            case events.CallEnded(reason=reason, report=report):
                self.add("calls_ended", reason)
                self.add("call_seconds", amount=report.seconds)
                self.merge({"usage": attrs.asdict(report.usage), "call_counters": report.counters})


def total(parts: Iterable[Samples]) -> Samples:
    tally = Tally()
    for part in parts:
        tally.merge(part)
    return tally.samples


def without_gauges(samples: Samples) -> Samples:
    """What still holds once the process that reported ``samples`` is gone."""
    return {name: values for name, values in samples.items() if not METRICS[name].gauge}
