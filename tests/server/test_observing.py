"""Metrics and spans, for a handler of the application's own."""

import re
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from brisvox import Agent, open_call, tool
from brisvox.server._logs import current_call_id
from brisvox.server._metrics import Metrics, total, without_gauges
from brisvox.testing import CallTool, ScriptedProvider
from tests.cli.running import call, converse, parse_metrics
from tests.server.clients import fetch, start, until, upgrade


async def test_a_call_shows_in_metrics_and_spans_without_its_words(nursery, monkeypatch):
    exporter, tracers, seen_by_tool = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False), []
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracers)

    @tool(read_only=True)
    async def look_up(name: str) -> str:
        """Find a customer."""
        seen_by_tool.append(current_call_id.get())
        return "found"

    async def answer(transport):
        provider = ScriptedProvider([CallTool("look_up", {"name": "Private"}), "Hi"])
        async with open_call(transport, Agent("Help.", [look_up]), provider) as running:
            await running.wait()

    server = await start(nursery, answer, auth=False, metrics_port=0, tracing=True)
    async with call(server) as caller:
        assert await converse(caller) == "Hi"
        await upgrade(server.port, "/browser")
        assert parse_metrics((await fetch(server.metrics_port, "/metrics")).text)["calls_active"] == 1
    await until(lambda: server.calls == 0)

    text = (await fetch(server.metrics_port, "/metrics")).text
    expected = {
        "calls_active": 0,
        "calls_started_total twilio": 1,
        "calls_ended_total caller_left": 1,
        "tool_calls_total succeeded": 1,
        "provider_sessions_total first": 1,
        "refusals_total origin": 1,
        "answer_delay_seconds_count": 1,
    }
    assert expected.items() <= parse_metrics(text).items()
    manual = (Path(__file__).parents[2] / "docs/server.md").read_text()
    assert re.findall(r"# TYPE (\S+)", text) == re.findall(r"^\| `(brisvox_\w+)`", manual, re.MULTILINE)

    tool_span, turn, whole = spans = exporter.get_finished_spans()
    assert [span.name for span in spans] == ["tool", "turn", "call"]
    assert (tool_span.parent, turn.parent) == (turn.context, whole.context)
    assert tool_span.attributes == {"gen_ai.tool.name": "look_up", "brisvox.outcome": "succeeded"}
    assert whole.attributes["brisvox.end_reason"] == "caller_left"
    assert seen_by_tool == [whole.attributes["brisvox.call_id"]]
    assert not re.search("Hello|Private", "".join(span.to_json() for span in spans))


def test_a_dead_workers_counters_stay_in_the_sum_but_its_gauges_do_not():
    dead, alive = Metrics(), Metrics()
    for metrics in dead, alive:
        metrics.add("calls_started", "twilio", 2)
        metrics.add("calls_active")
        metrics.observe("answer_delay_seconds", 0.25)

    summed = total([without_gauges(dead.samples), alive.samples])

    assert (summed["calls_started"], summed["calls_active"]) == ({"twilio": 4}, {"": 1})
    assert summed["answer_delay_seconds"] == {"1": 2, "sum": 0.5}
