"""The checks on what was heard: by the caller, by the report, and by each session."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import inf

from brisvox._types.entries import AgentTurn, CallerTurn
from brisvox.testing.faults._doubles import LETTER
from brisvox.testing.faults._evidence import (
    EARLIER_ACTION,
    EARLIER_NAME,
    FRAME,
    LOST_MARK,
    UNCLEARABLE,
    Evidence,
    PlayedUtterance,
)
from brisvox.testing.faults._wires import Wire

_WORD = 3 * LETTER  # a text is cut between words
# After this many sessions have died this young, over this long, the history is suspected and may be left out.
_STRIKES = 3
_YOUNG = 5.0
_LAST_RESORT = 10.0


def stale_audio(call: Evidence) -> Iterator[str]:
    """Audio may go on after an interruption only if that was a cough, and only once the cough is over."""
    tail = 0.0 if call.scenario.clear else UNCLEARABLE + call.scenario.playout_delay
    for tag, utterance in call.utterances.items():
        if not utterance.made.text.startswith(utterance.played):
            yield f"{utterance.made.text!r} was played as {utterance.played!r}"
        for at in call.interruptions:
            resumed = next((time for time in utterance.times if time > at + tail + 1e-3), None)
            if utterance.item.arrived < at and resumed is not None and not _was_only_a_cough(call, at, resumed):
                yield f"{tag} still played at {resumed:.2f}, after the interruption at {at:.2f}"
                break


def _was_only_a_cough(call: Evidence, interrupted: float, resumed: float) -> bool:
    coughed = any(cough.start < interrupted + FRAME and cough.end < resumed for cough in call.wordless)
    coughed |= any(interrupted <= at <= resumed for at in call.found_wordless)
    said = (told for wire in call.wires for told in wire.placed_transcripts if told.text)
    turns = [turn for turn in call.turns if interrupted - FRAME < turn.end and turn.start < resumed]
    typed = any(turn.typed and interrupted <= turn.start < resumed - call.lag for turn in turns)
    return (
        coughed and not typed and not any(t.text[0] in told.text and told.at < resumed for told in said for t in turns)
    )


def truncation(call: Evidence) -> Iterator[str]:
    for tag, utterance in call.utterances.items():
        if (wire := utterance.wire) is None:
            continue
        cut_at = next((at for at in call.interruptions if at > utterance.item.arrived), inf)  # a tie has no order
        began_after_cough = bool(utterance.times) and utterance.times[0] > cut_at + call.too_much
        heard = 0.0 if began_after_cough else len(utterance.first_run) * LETTER
        cuts = [seconds for item_id, seconds in wire.truncations if item_id == utterance.item.id]
        if cuts and not heard - call.too_little <= min(cuts) <= heard + call.too_much:
            yield f"{tag} was truncated at {min(cuts):.2f} s, but {heard:.2f} s played"
        if utterance.times and utterance.times[-1] < cut_at:  # any pause in it was the model's own
            heard = utterance.seconds
        if wire.can_truncate and not cuts and utterance.item.seconds > heard + call.too_much + 0.02:
            later = (each for each in call.utterances.values() if each.made.at > utterance.made.at and each.wire)
            moment = min([cut_at, *(each.times[0] for each in later if each.times)])
            if moment + 1e-3 < min(wire.closed_at, wire.impaired_at):
                yield f"{tag} was not truncated, though only {heard:.2f} of its {utterance.item.seconds:.2f} s played"


def history(call: Evidence) -> Iterator[str]:
    spoken = [entry.text for entry in call.report.transcript if isinstance(entry, AgentTurn) and entry.text]
    yield from _agent_words(call, "the report", spoken, list(call.utterances.values()))
    heard = (call.utterances.get(tag) for tag in dict.fromkeys(text[0] for text in spoken))
    order = [each.times[0] for each in heard if each is not None and each.times]
    if order != sorted(order):
        yield f"the report has the agent's turns out of order: {spoken}"
    said = "".join(entry.text for entry in call.report.transcript if isinstance(entry, CallerTurn))
    yield from _caller_words(call, "the report", said, [w for w in call.wires if w.closed_at >= call.ended_at])


def seeds(call: Evidence) -> Iterator[str]:
    early_deaths: list[float] = []
    for number, wire in enumerate(call.wires):
        name = f"session {number + 1}"
        earlier = call.wires[:number]
        suspected = len(early_deaths) >= _STRIKES and (
            call.options.reconnects is not None or early_deaths[-1] >= call.steps[0][0] + _LAST_RESORT
        )
        began = bool(wire.responses) and wire.responses[0] < wire.impaired_at and not suspected
        due = [each for each in call.utterances.values() if began and each.wire in earlier and _over(call, each, wire)]
        yield from _agent_words(call, name, [told.text for told in wire.told if told.role == "agent"], due)
        yield from _caller_words(call, name, wire.caller_text, earlier if began and wire is call.last_wire else [])
        for fact in (EARLIER_NAME, EARLIER_ACTION) if began and call.scenario.long_history else ():
            if not any(fact in told.text for told in wire.told):
                yield f"{name} lacks {fact} from the start of the history"
        served_from = wire.told[0].at if wire.told else wire.session.opened_at
        if wire.closed_at < served_from + _YOUNG and (wire.impaired_at <= wire.closed_at or call.done("go_away")):
            early_deaths.append(wire.closed_at)


def _over(call: Evidence, utterance: PlayedUtterance, wire: Wire) -> bool:
    """Whether the engine knew that the utterance was over while it could still tell that session."""
    known_at = utterance.times[-1] + call.too_little + LOST_MARK if utterance.times else 0.0
    return wire is call.last_wire or known_at < min(wire.closed_at, wire.impaired_at)


def _agent_words(call: Evidence, holder: str, texts: list[str], due: list[PlayedUtterance]) -> Iterator[str]:
    """``texts`` hold nothing that did not play, and all that did of the utterances that are ``due``."""
    held: dict[str, list[str]] = defaultdict(list)
    for text in texts:
        held[text[0]].append(text)
    for tag, pieces in held.items():
        utterance = call.utterances.get(tag)
        text = " ".join(pieces)
        # What a cough cut in two is two entries, of which the session that made the first is told only the second.
        divided = utterance is not None and call.coughed_after(min(utterance.made.at, utterance.item.arrived))
        if len(pieces) > 1 and not divided:
            yield f"{holder} has one of the agent's turns twice: {texts}"
        elif utterance is None or not all(piece in utterance.made.text for piece in pieces):
            yield f"{holder} has {text!r}, which the model never said"
        elif not (divided or utterance.made.text.startswith(text)):
            yield f"{holder} has {text!r}, which is not how the model began"
        elif len(text) * LETTER > utterance.seconds + call.too_much * len(pieces) + 1e-6:
            yield f"{holder} has {text!r}, but only {utterance.played!r} played"
    for utterance in due:
        text = " ".join(held.get(utterance.item.tag, ()))
        # Words that come after their audio may come after the cut, and there is then nothing to take them from.
        known = utterance.made.answer.transcript != "last" or (
            utterance.times and utterance.item.text_arrived < utterance.times[len(utterance.first_run) - 1]
        )
        if known and len(text) * LETTER < utterance.seconds - utterance.doubt - call.too_little - _WORD:
            yield f"{holder} has {text!r}, but {utterance.played!r} played"


def _caller_words(call: Evidence, holder: str, text: str, sources: list[Wire]) -> Iterator[str]:
    """``text`` holds nothing twice, and every turn that one of ``sources`` transcribed."""
    held = Counter(text.replace("[keypad]", ""))
    transcribed = {letter for wire in sources for told in wire.placed_transcripts for letter in told.text}
    for turn in (turn for turn in call.turns if not turn.hello):
        letter = turn.text[0]
        if held[letter] > len(turn.text):
            yield f"{holder} has the caller's {turn.text!r} twice: {text!r}"
        elif not held[letter] and (letter in transcribed or (turn.typed and sources and call.last_wire)):
            yield f"{holder} lacks the caller's {turn.text!r}"
