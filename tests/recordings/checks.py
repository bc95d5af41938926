"""What must hold after a recording has been replayed."""

import json

import pytest

from tests.recordings.player import protocol_of
from tests.recordings.recording import as_said
from tests.recordings.shapes import UNRECORDED, shape


def check_conversation(recording, outcome):
    protocol = protocol_of(recording)
    entries, unspoken = protocol.conversation(recording)
    failed_transcripts = sum(message.get("type", "").endswith("transcription.failed") for message in recording.received)
    problems = ["responses_failed"] * unspoken + ["provider_complaints"] * failed_transcripts

    assert [as_said(entry) for entry in outcome.report.transcript] == entries
    assert outcome.unplayed == pytest.approx(0, abs=0.01)
    assert [problem.kind for problem in outcome.problems] == problems
    # An answer without audio is asked for again. Any other extra request would make the agent speak twice.
    assert protocol.actions(outcome.sent).count("ask") == protocol.actions(recording.sent).count("ask") + unspoken


def check_messages(recording, outcome, accepted):
    """``accepted`` is the shape of all that any recorded client sent to the same service."""
    protocol = protocol_of(recording)

    assert shape(outcome.sent) - accepted - UNRECORDED[recording.service] == set()
    assert _parameters(protocol, outcome.sent[0]) == _parameters(protocol, recording.sent[0])
    assert _results(protocol, recording.sent).items() <= _results(protocol, outcome.sent).items()


def _parameters(protocol, setup):
    return {declared["name"]: declared.get("parameters") for declared in protocol.declarations(setup)}


def _results(protocol, messages):
    """By call id. A result that is text may be sent as it is, or as JSON."""
    results = {call_id: output for message in messages for call_id, output in protocol.results(message).items()}
    return {call_id: json.loads(output) if output.startswith('"') else output for call_id, output in results.items()}
