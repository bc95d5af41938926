"""Judges a call by its two wires, its tools and its report. Each check yields what it finds wrong."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations
from math import inf

from brisvox.testing.faults._doubles import TAGS, ToolRun
from brisvox.testing.faults._event_checks import event_order
from brisvox.testing.faults._evidence import FRAME, UNCLEARABLE, CallerInput, Evidence, patience
from brisvox.testing.faults._history_checks import history, seeds, stale_audio, truncation

HARMLESS_RACES = ("response_cancel_not_active", "response_cancel_not_found", "conversation_already_has_active_response")
"""A response began or ended while the engine's message was on its way."""
_AHEAD = 0.5  # the most audio that may wait at a far end that can clear


class BrokenPromise(AssertionError):
    """``findings`` maps the name of each check that failed to what it found."""

    def __init__(self, findings: dict[str, list[str]], scenario: object) -> None:
        lines = [f"{check}: {finding}" for check, found in findings.items() for finding in found]
        super().__init__("\n".join([*lines, f"in {scenario!r}"]))
        self.findings = findings


def tool_answers(call: Evidence) -> Iterator[str]:
    for wire in call.wires:
        answered = Counter(call_id for _, call_id in wire.answers)
        for call_id, at in wire.calls.items():
            # A model is never left to wait while a later response of its own is played.
            went_on = any(each.wire is wire and each.played and each.made.at > at for each in call.utterances.values())
            if answered[call_id] > 1:
                yield f"{call_id} was answered {answered[call_id]} times"
            elif not answered[call_id] and call_id not in wire.withdrawn and went_on and wire is call.last_wire:
                yield f"{call_id} was never answered"


def side_effects(call: Evidence) -> Iterator[str]:
    runs = [run for run in call.doubles.runs if not run.tool.read_only]
    for first, second in combinations(runs, 2):
        same = (first.tool, first.arguments) == (second.tool, second.arguments) and not first.tool.repeatable
        if same and not _may_repeat(call, first, second.start):
            yield f"{first.tool.spec.name} ran at {first.start:.2f} and again at {second.start:.2f}"
    limits = call.options.tools
    for run in runs:
        what = f"{run.tool.spec.name}, started at {run.start:.2f},"
        if (
            run.outcome == "cancelled"
            and run.end < min(call.ended_at + limits.grace, run.start + limits.side_effect_timeout) - 1e-3
        ):
            yield f"{what} was stopped part way"
        if (
            run.outcome == "succeeded"
            and call.last_wire
            and run.end < call.turns[-1].start
            and _told_at(call, run) == inf
        ):
            yield f"the result of {what} never reached a model"
    reported = Counter(record.name for record in call.report.tools if record.outcome == "succeeded")
    for name, count in Counter(run.tool.spec.name for run in runs if run.outcome == "succeeded").items():
        if reported[name] != count:
            yield f"{name} succeeded {count} times, and the report has {reported[name]}"


def _told_at(call: Evidence, run: ToolRun) -> float:
    return min((told.at for wire in call.wires for told in wire.told if run.token in told.text), default=inf)


def _may_repeat(call: Evidence, first: ToolRun, at: float) -> bool:
    """Only if it failed, if it is long past, or if the caller heard a whole reply from a model that had its result."""
    if at >= first.end + call.options.tools.orphan_window or (first.outcome == "failed" and at >= first.end):
        return True
    replies = (each for each in call.utterances.values() if _told_at(call, first) <= each.made.at <= at)
    return any(each.seconds >= each.item.seconds - call.too_much - 0.02 for each in replies)


def dead_air(call: Evidence) -> Iterator[str]:
    longest = patience(call.scenario, call.agent, call.options)
    debts = [(0.0, 0.0, "the start of the call")] if call.agent.greeting else []
    debts += [(turn.start, turn.end, f"the caller's {turn.text!r}") for turn in call.turns if _audible(call, turn)]
    debts += [(run.start, run.start, f"the call of {run.tool.spec.name}") for run in call.doubles.runs]
    debts += [(at, at, "the application's reply") for at, _ in call.done("reply")]
    # Gemini may choose to say nothing, and a model that has used up its tool rounds is asked only once more.
    declined = [
        made.at
        for made in call.doubles.made
        if "gemini" in call.scenario.services
        and not made.text
        and not made.answer.uses
        and made.answer.end == "completed"
    ]
    for start, end, what in debts:
        spoke = (
            each.times[0] for each in call.utterances.values() if each.times and each.item.arrived >= start - FRAME
        )
        relieved = [
            *spoke,
            *(at for at in declined if at >= start - FRAME),
            *(t.start for t in call.turns if t.start > start),
        ]
        if min([*relieved, call.ended_at]) > end + longest:
            yield f"nothing was said for {longest:.1f} s after {what} at {end:.2f}"


def closing(call: Evidence) -> Iterator[str]:
    """A transfer or a hang-up takes effect in time. A transfer goes first, and a hang-up follows if it fails."""
    allowed = call.options.goodbye_timeout + 1e-3
    attempt = next(iter(call.caller.transfers), None)
    if len(call.caller.transfers) > 1:
        yield f"the carrier was asked for {len(call.caller.transfers)} transfers"
    for at, _ in call.done("transfer", "transfer_fails")[:1]:
        if min(call.ended_at, attempt.start if attempt else inf) > at + allowed:
            yield f"the carrier had not been asked {allowed:.0f} s after the transfer at {at:.2f}"
    if attempt and attempt.succeeded and call.ended_at > attempt.end + 1e-3:
        yield f"the line was still open after the transfer at {attempt.end:.2f}"
    for at, _ in call.done("hang_up")[:1]:
        waiting_for_transfer = call.done("transfer", "transfer_fails") and attempt is None
        if not waiting_for_transfer and call.ended_at > max(at, attempt.end if attempt else at) + allowed:
            yield f"the line was still open {allowed:.0f} s after the hang-up at {at:.2f}"


def _audible(call: Evidence, turn: CallerInput) -> bool:
    """Whether the engine has to notice a turn. Unless a session reports it, speech over the agent could be echo."""
    if turn.typed or any(turn.text[0] in told.text for wire in call.wires for told in wire.transcripts):
        return True
    if call.agent.protect_greeting or not call.agent.interruptible:
        return turn.last
    for at, _ in call.done("transfer", "transfer_fails")[:1]:  # the caller is muted until the carrier has answered
        if turn.end > at - FRAME and all(turn.start < attempt.end for attempt in call.caller.transfers):
            return False
    unreported = call.scenario.turns == "server" and call.done("mute")
    return (
        not (
            unreported
            and any(
                at > turn.start - call.too_little - FRAME * 2 and at < call.turns[-1].start for at, _ in call.played
            )
        )
        or turn.last
    )


def refusals(call: Evidence) -> Iterator[str]:
    expected = HARMLESS_RACES + (("insufficient_quota",) if call.done("lose_account") else ())
    yield from (f"a service refused a message: {each}" for each in call.refusals if not each.startswith(expected))
    yield from (f"the line refused {each}" for each in call.caller.refusals)


def bounds(call: Evidence) -> Iterator[str]:
    ahead = (_AHEAD if call.scenario.clear else UNCLEARABLE) + call.scenario.playout_delay + 0.01
    if (queued := max((chunk.due + chunk.seconds - chunk.at for chunk in call.caller.chunks), default=0)) > ahead:
        yield f"{queued:.2f} s of audio was queued at the caller's end"
    if len(call.doubles.made) > len(TAGS):
        yield f"the model was made to respond {len(call.doubles.made)} times"
    for wire in call.wires:
        session = wire.session
        if sum(other.session.opened_at <= session.opened_at < other.closed_at - 1.0 for other in call.wires) > 2:
            yield f"more than two sessions were open at {session.opened_at:.2f}"
        if any(session.model.input_format.seconds(len(audio)) > 1 for _, audio in session.audio_received):
            yield "a message held more than a second of the caller's audio"


def leftovers(call: Evidence) -> Iterator[str]:
    if call.tasks_left:
        yield f"{call.tasks_left} tasks outlived the call"
    if not call.caller.closed or any(wire.closed_at == inf for wire in call.wires):
        yield "the line or a session was left open"
    if call.left_at > call.ended_at + call.options.tools.grace + 2:
        yield f"the call took {call.left_at - call.ended_at:.1f} s to wind up"


def ending(call: Evidence) -> Iterator[str]:
    reason, error = call.report.end_reason, call.report.error
    failures = len(call.done("drop", "drop_newest", "mute", "go_away", "stop_reading", "latency"))
    failures += 2 * len(call.done("hang_connect")) + 3 * len(call.done("refuse_connects"))
    failures += sum(fault.startswith("response") for fault in call.doubles.faults)
    if reason in ("internal_error", None):
        yield f"the call ended with {reason}: {error}"
    elif reason == "provider_failed" and failures <= call.options.reconnects and not call.done("lose_account"):
        yield f"the engine gave up after at most {failures} failures: {error}"


CHECKS: tuple[Callable[[Evidence], Iterator[str]], ...] = (
    stale_audio,
    truncation,
    history,
    seeds,
    tool_answers,
    side_effects,
    dead_air,
    closing,
    event_order,
    refusals,
    bounds,
    leftovers,
    ending,
)


def judge(call: Evidence) -> dict[str, list[str]]:
    return {check.__name__: found for check in CHECKS if (found := list(check(call)))}
