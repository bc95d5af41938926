"""The checks that judge by the caller's ear: how long they hear nothing, how long they wait, and how the call ends."""

from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from brisvox.testing.faults._doubles import LETTER
from brisvox.testing.faults._evidence import FRAME, LOST_MARK, CallerInput, Evidence, Span
from brisvox.testing.faults._wires import Item

LONGEST_SILENCE = 5.0
LONGEST_WAIT = 20.0
"""For an answer, from the last thing that went wrong. It grows with a ``response_timeout`` above the usual."""
_BREATH = 1.8  # a pause that the caller ends sooner than this is part of their own speech
_NOTICEABLE = 0.3  # of speech, outside the agent's own


class Debt(NamedTuple):
    """A time during which the caller is owed speech. Saying more in the meantime changes nothing."""

    start: float
    end: float
    cause: str


def dead_air(call: Evidence) -> Iterator[str]:
    seconds, debt = longest_silence(call)
    if debt is not None and seconds > LONGEST_SILENCE and call.agent.waiting is not None:
        yield f"the caller heard nothing for {seconds:.2f} s after {debt.cause} at {debt.start:.2f}"


def unanswered(call: Evidence) -> Iterator[str]:
    """A fault that lasts excuses the wait only while no other service is healthy."""
    allowed = LONGEST_WAIT * max(1.0, (call.options.response_timeout or 8.0) / 8)
    setbacks = [at for at, _ in call.steps]
    setbacks += [turn.end for turn in call.turns if not turn.hello]
    setbacks += [made.at + made.answer.delay for made in call.doubles.made if made.scripted]
    setbacks += [run.end for run in call.doubles.runs]
    setbacks += [stretch.end for stretch in call.caller.stretches]
    setbacks += [wire.closed_at for wire in call.wires if call.done("go_away")]
    troubled = {fault.service for fault in call.faults}
    no_way_out = len(troubled) == len(call.scenario.services) or _has_passing_faults(call)
    excused = [Span(fault.start, fault.end) for fault in call.faults if no_way_out]
    excused += [
        Span(at, at + 12 * len(call.done(step.action))) for at, step in call.done("hang_connect", "refuse_connects")
    ]
    for debt in debts(call):
        for wait in _without(Span(debt.start, debt.end), [*excused, *(Span(at, at) for at in setbacks)]):
            if wait.end - wait.start > allowed:
                yield f"{debt.cause} at {debt.start:.2f} had no answer from {wait.start:.2f} to {wait.end:.2f}"
                return


def _has_passing_faults(call: Evidence) -> bool:
    """These may have struck the fallback."""
    return bool(call.done("mute", "hang_connect", "refuse_connects", "drop", "drop_newest"))


def silent_hang_up(call: Evidence) -> Iterator[str]:
    reason = call.report.end_reason
    owed = reason == "provider_failed" or any(debt.end == call.ended_at for debt in debts(call))
    if reason not in ("provider_failed", "hung_up", "silence", "max_duration") or not owed:
        return
    if call.done("leave", "line_drops", "cancel") or any(
        span.end > call.ended_at - 4 for span in call.spans("congest")
    ):
        return
    last_sound = max((each.end for each in [*call.caller.stretches, *call.caller.sounds]), default=-inf)
    if last_sound < call.ended_at - LOST_MARK - call.too_little - 1:
        yield f"the caller was hung up on at {call.ended_at:.2f} without a sound"


def longest_silence(call: Evidence) -> tuple[float, Debt | None]:
    """The most that the caller heard nothing, between two sounds of the agent's side, while they were owed speech.

    Their own speech, and the time for which their own line was stalled or congested, stop this clock but do not set
    it back.
    """
    caller = call.caller
    sounds = [Span(each.start, each.end) for each in [*caller.stretches, *caller.sounds]]
    own = [Span(each.start, each.end) for each in caller.spoken]
    own += [Span(at, at) for at in [*(turn.start for turn in call.turns if turn.typed), *(at for at, _ in call.keys)]]
    own += [pause for pause in _without(Span(-inf, inf), own) if pause.end - pause.start < _BREATH]
    own += call.spans("stall", "congest")
    longest: tuple[float, Debt | None] = 0.0, None
    for debt in [*debts(call), *_stalled_answers(call)]:
        for quiet in _without(Span(debt.start, debt.end), sounds):
            seconds = sum(part.end - part.start for part in _without(quiet, own))
            if seconds > longest[0]:
                longest = seconds, debt
    return longest


def debts(call: Evidence) -> list[Debt]:
    causes = [(0.0, 0.0, "the start of the call")] if call.agent.greeting else []
    causes += [(turn.start, _owed_from(call, turn), f"the caller's {turn.text!r}") for turn in call.turns]
    causes += [(run.start, run.start, f"the call of {run.tool.spec.name}") for run in call.doubles.runs]
    causes += [(at, at, "the application's reply") for at, _ in call.done("reply", "ask_pin")]
    causes += [(cough.start, cough.end, "the cough that cut the answer") for cough in call.coughs if _cuts(call, cough)]
    found = []
    for start, end, cause in causes:
        is_cough = cause.startswith("the cough")
        answers = (each for each in call.utterances.values() if is_cough or each.item.arrived >= start - FRAME)
        times = (at for each in answers for at in each.times or _cleared_unseen(call, each.item))
        answered = min((at for at in times if at >= (end if is_cough else start)), default=inf)
        if call.agent.keypad.to_model and not cause.startswith("the caller") and start <= call.collected_at:
            answered = min(answered, call.collected_at)  # the keys cut the prompt, and it is the application's move
        found.append(Debt(end, min(answered, call.ended_at), cause))
    return [debt for debt in found if debt.end > debt.start]


def _cleared_unseen(call: Evidence, item: Item) -> list[float]:
    """A line with no marks hides its delay. An answer shorter than that is over by the clock before it has begun."""
    unseen = Span(item.arrived + item.seconds, item.arrived + call.too_much)
    clears = call.caller.clears if item.seconds and not call.scenario.marks else ()
    return [at for at in clears if unseen.start <= at <= unseen.end]


def _stalled_answers(call: Evidence) -> Iterator[Debt]:
    for tag, utterance in call.utterances.items():
        if utterance.runs == 1:
            yield Debt(utterance.times[0], utterance.times[-1], f"the start of {tag}")


def _cuts(call: Evidence, cough: Span) -> bool:
    """Whether a good part of an answer was still to come when the cough stopped it."""
    for each in call.utterances.values():
        before = [at for at in each.times if at < cough.end]
        unplayed = each.item.seconds - len(before) * LETTER
        if before and before[-1] > cough.start - FRAME and unplayed > call.too_much + call.lag + 0.2:
            return not any(cough.end < at < cough.end + FRAME for at in each.times)
    return False


def _owed_from(call: Evidence, turn: CallerInput) -> float:
    """Speech over the agent could be echo until a session reports it, which a later one may do from the replay."""
    if turn.typed or _audible(call, turn):
        return turn.end
    reporting = (wire for wire in call.wires if any(turn.text[0] in told.text for told in wire.transcripts))
    return inf if turn.hello else min((max(turn.end, wire.session.opened_at) for wire in reporting), default=inf)


def _audible(call: Evidence, turn: CallerInput) -> bool:
    """Whether the engine has to notice speech with no help from a session."""
    if call.agent.protect_greeting or not call.agent.interruptible:
        return False
    if call.muted_by_transfer(turn.start, turn.end + call.lag):
        return False
    if call.scenario.turns == "manual":
        return True
    playing = [
        Span(each.start - call.lag - call.too_much, each.end + call.too_little + FRAME)
        for each in call.caller.stretches
    ]
    playing += call.spans("congest")
    playing += [Span(*reported) for wire in call.wires for reported in wire.reported_turns if reported[0] < turn.start]
    return sum(part.end - part.start for part in _without(Span(turn.start, turn.end), playing)) >= _NOTICEABLE - 1e-6


def _without(whole: Span, holes: Iterable[Span]) -> Iterator[Span]:
    """The parts of ``whole`` that are left between ``holes``."""
    start = whole.start
    for hole in sorted(holes):
        if hole.start >= whole.end:
            break
        if hole.start > start:
            yield Span(start, hole.start)
        start = max(start, hole.end)
    if start < whole.end:
        yield Span(start, whole.end)
