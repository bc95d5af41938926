"""The checks on what was heard: by the caller, by the report, and by each session."""

from collections import Counter
from collections.abc import Iterator

from brisvox._types.entries import AgentTurn, CallerTurn
from brisvox.testing.faults._doubles import LETTER
from brisvox.testing.faults._evidence import LOST_MARK, UNCLEARABLE, Evidence, PlayedUtterance
from brisvox.testing.faults._wires import Wire

_WORD = 3 * LETTER  # a text is cut between words
_YOUNG, _STRIKES = 5.0, 3  # after so many sessions die so young, the history is suspected and may be left out


def stale_audio(call: Evidence) -> Iterator[str]:
    tail = 0.0 if call.scenario.clear else UNCLEARABLE + call.scenario.playout_delay
    for tag, utterance in call.utterances.items():
        if not utterance.made.text.startswith(utterance.played):
            yield f"{utterance.made.text!r} was played as {utterance.played!r}"
        for at in call.interruptions:
            if utterance.item.arrived < at and utterance.times and utterance.times[-1] > at + tail + 1e-3:
                yield f"{tag} still played at {utterance.times[-1]:.2f}, after the interruption at {at:.2f}"
                break


def truncation(call: Evidence) -> Iterator[str]:
    for tag, utterance in call.utterances.items():
        wire, heard = utterance.wire, utterance.seconds
        cuts = [seconds for item_id, seconds in wire.truncations if item_id == utterance.item.id]
        if cuts and not heard - call.too_little <= min(cuts) <= heard + call.too_much:
            yield f"{tag} was truncated at {min(cuts):.2f} s, but {heard:.2f} s played"
        if wire.can_truncate and not cuts and utterance.item.seconds > heard + call.too_much + 0.02:
            moments = [at for at in call.interruptions if at > utterance.item.arrived]  # a tie has no order
            later = (each for each in call.utterances.values() if each.made.at > utterance.made.at)
            moments += [each.times[0] for each in later if each.times]
            if moments and min(moments) + 1e-3 < min(wire.closed_at, wire.impaired_at):
                yield f"{tag} was not truncated, though only {heard:.2f} of its {utterance.item.seconds:.2f} s played"


def history(call: Evidence) -> Iterator[str]:
    spoken = [entry.text for entry in call.report.transcript if isinstance(entry, AgentTurn) and entry.text]
    yield from _agent_words(call, "the report", spoken, list(call.utterances.values()))
    order = [call.utterances[text[0]].made.at for text in spoken if text[0] in call.utterances]
    if order != sorted(order):
        yield f"the report has the agent's turns out of order: {spoken}"
    said = "".join(entry.text for entry in call.report.transcript if isinstance(entry, CallerTurn))
    yield from _caller_words(call, "the report", said, [w for w in call.wires if w.closed_at >= call.ended_at])


def seeds(call: Evidence) -> Iterator[str]:
    young = 0
    for number, wire in enumerate(call.wires):
        name, earlier = f"session {number + 1}", call.wires[:number]
        began = (
            wire.responses[0] if wire.responses and young < _STRIKES and wire.responses[0] < wire.impaired_at else None
        )
        due = [each for each in call.utterances.values() if began and each.wire in earlier and _over(call, each, wire)]
        yield from _agent_words(call, name, [told.text for told in wire.told if told.role == "agent"], due)
        yield from _caller_words(call, name, wire.caller_text, earlier if began and wire is call.last_wire else [])
        served_from = wire.told[0].at if wire.told else wire.session.opened_at
        young += wire.closed_at < served_from + _YOUNG and (
            wire.impaired_at <= wire.closed_at or bool(call.done("go_away"))
        )


def _over(call: Evidence, utterance: PlayedUtterance, wire: Wire) -> bool:
    """Whether the engine knew that the utterance was over while it could still tell that session."""
    known_at = utterance.times[-1] + call.too_little + LOST_MARK if utterance.times else 0.0
    return wire is call.last_wire or known_at < min(wire.closed_at, wire.impaired_at)


def _agent_words(call: Evidence, holder: str, texts: list[str], due: list[PlayedUtterance]) -> Iterator[str]:
    """``texts`` hold nothing that did not play, and all that did of the utterances that are ``due``."""
    held = {text[0]: text for text in texts}
    if len(held) < len(texts):
        yield f"{holder} has one of the agent's turns twice: {texts}"
    for tag, text in held.items():
        utterance = call.utterances.get(tag)
        if utterance is None or not utterance.made.text.startswith(text):
            yield f"{holder} has {text!r}, which the model never said"
        elif len(text) * LETTER > utterance.seconds + call.too_much + 1e-6:
            yield f"{holder} has {text!r}, but only {utterance.played!r} played"
    for utterance in due:
        text = held.get(utterance.item.tag, "")
        # Words that come after their audio may come after the cut, and there is then nothing to take them from.
        known = utterance.made.answer.transcript != "last" or (
            utterance.times and utterance.item.text_arrived < utterance.times[-1]
        )
        if known and len(text) * LETTER < utterance.seconds - call.too_little - _WORD:
            yield f"{holder} has {text!r}, but {utterance.played!r} played"


def _caller_words(call: Evidence, holder: str, text: str, sources: list[Wire]) -> Iterator[str]:
    """``text`` holds nothing twice, and every turn that one of ``sources`` transcribed."""
    held = Counter(text)
    transcribed = {letter for wire in sources for told in wire.placed_transcripts for letter in told.text}
    for turn in call.turns:
        letter = turn.text[0]
        if held[letter] > len(turn.text):
            yield f"{holder} has the caller's {turn.text!r} twice: {text!r}"
        elif not held[letter] and (letter in transcribed or (turn.typed and sources and call.last_wire)):
            yield f"{holder} lacks the caller's {turn.text!r}"
