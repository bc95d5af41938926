"""The check that the application is told things in an order that could have happened."""

from collections.abc import Iterator, Sequence

from brisvox._types import events
from brisvox._types.events import CallEvent
from brisvox.testing.faults._evidence import Evidence


def event_order(call: Evidence) -> Iterator[str]:
    ends = [index for index, event in enumerate(call.events) if isinstance(event, events.CallEnded)]
    if ends != [len(call.events) - 1]:
        yield f"CallEnded is at {ends} among {len(call.events)} events"
    yield from _caller_order(call.events)
    yield from _agent_order(call.events)
    yield from _tool_order(call.events)


def _caller_order(seen: Sequence[CallEvent]) -> Iterator[str]:
    """Starts and stops alternate, and the agent does not begin between them."""
    speaking = False
    for index, event in enumerate(seen):
        if isinstance(event, events.CallerStarted | events.CallerStopped):
            if isinstance(event, events.CallerStarted) == speaking:
                yield f"event {index} is a second {type(event).__name__} in a row"
            speaking = isinstance(event, events.CallerStarted)
        elif speaking and isinstance(event, events.AgentStarted | events.CallEnded):
            yield f"event {index} is {type(event).__name__}, while the caller is speaking"


def _agent_order(seen: Sequence[CallEvent]) -> Iterator[str]:
    """An utterance starts once, has no heard words before that, and ends."""
    started: set[int] = set()
    ended: set[int] = set()
    for event in seen:
        if isinstance(event, events.AgentStarted):
            if event.entry in started | ended:
                yield f"entry {event.entry} started again"
            started.add(event.entry)
        elif isinstance(event, events.AgentSaid):
            if event.text and event.entry not in started:
                yield f"entry {event.entry} was heard before it started"
            ended.add(event.entry)
        elif isinstance(event, events.AgentDrafted) and event.entry in ended:
            yield f"entry {event.entry} was drafted after it ended"
    yield from (f"entry {entry} started and never ended" for entry in started - ended)


def _tool_order(seen: Sequence[CallEvent]) -> Iterator[str]:
    """A tool that ran started first, and one that started finished."""
    running: list[str] = []
    for event in seen:
        if isinstance(event, events.ToolStarted):
            running.append(event.call.call_id)
        elif isinstance(event, events.ToolFinished) and event.record.outcome not in ("refused", "repeat"):
            if event.record.call_id in running:
                running.remove(event.record.call_id)
            elif event.record.seconds:
                yield f"{event.record.call_id} finished before it started"
    yield from (f"{call_id} started and never finished" for call_id in running)
