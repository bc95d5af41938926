"""The replay itself, on a made-up recording: it passes a call that is right, and notices one that is not."""

import attrs
import pytest
import yaml

from tests.recordings.checks import check_conversation, check_messages
from tests.recordings.player import replay
from tests.recordings.recording import Recording, Said, Used, as_said
from tests.recordings.shapes import shape

SESSION = """
- sent:
    setup:
      model: models/gemini-3.8-live
      generationConfig: {responseModalities: [AUDIO]}
      systemInstruction: {parts: [{text: Run the library.}]}
      tools:
      - functionDeclarations:
        - {name: renew, description: Renew a loan., parameters: {type: OBJECT, properties: {weeks: {type: INTEGER}}}}
      inputAudioTranscription: {}
      outputAudioTranscription: {}
- received: {setupComplete: {}}
- sent: {realtime_input: {audio: {data: AAAA, mimeType: audio/pcm}}}
- sent: {client_content: {turns: [{role: user, parts: [{text: Two more weeks.}]}], turnComplete: false}}
- sent: {client_content: {turns: [], turnComplete: true}}
- received: {toolCall: {functionCalls: [{id: one, name: renew, args: {weeks: 2}}]}}
- sent: {tool_response: {functionResponses: [{id: one, name: renew, response: {output: Due in May.}}]}}
- received: {serverContent: {modelTurn: {parts: [{inlineData: {data: AAAA}}]}, outputTranscription: {text: Renewed.}}}
- received: {serverContent: {turnComplete: true}}
"""


@pytest.fixture
def recording(tmp_path):
    steps = [next(iter(step.items())) for step in yaml.safe_load(SESSION)]
    interactions = [{"kind": "message", "direction": direction, "data": data} for direction, data in steps]
    path = tmp_path / "loan.yaml"
    path.write_text(yaml.safe_dump({"interactions": interactions}))
    return Recording.load(path)


async def test_a_right_call_passes(autojump_clock, recording):
    outcome = await replay(recording)

    check_conversation(recording, outcome)
    check_messages(recording, outcome, shape(recording.sent))
    assert [as_said(entry) for entry in outcome.report.transcript] == [
        Said("caller", "Two more weeks."),
        Used("renew", {"weeks": 2}, "Due in May."),
        Said("agent", "Renewed."),
    ]


async def test_a_lost_entry_lost_audio_and_an_extra_request_are_noticed(autojump_clock, recording):
    outcome = await replay(recording)
    shorter = attrs.evolve(outcome.report, transcript=outcome.report.transcript[:-1])
    request = {"clientContent": {"turnComplete": True}}

    for change in ({"report": shorter}, {"unplayed": 0.1}, {"sent": [*outcome.sent, request]}):
        with pytest.raises(AssertionError):
            check_conversation(recording, attrs.evolve(outcome, **change))


async def test_a_field_that_no_client_sent_is_noticed(autojump_clock, recording):
    outcome = await replay(recording)
    outcome.sent.append({"realtimeInput": {"text": "Go on."}})

    with pytest.raises(AssertionError, match=r"realtimeInput\.text"):
        check_messages(recording, outcome, shape(recording.sent))
