"""Both codecs. A line is a command's name, ``close CODE REASON``, or a message from the service."""

import json
import re
from collections.abc import Callable
from functools import partial

from brisvox._types import commands, signals
from brisvox._types.entries import AgentTurn, CallerTurn, Note, ToolUse
from brisvox._types.provider import SessionConfig
from brisvox._types.tools import ToolAnswer
from brisvox.audio import PCM_16K, PCM_24K
from brisvox.errors import ProviderError
from brisvox.providers._codec import Codec, dump
from brisvox.providers._gemini.codec import LiveCodec
from brisvox.providers._openai.codec import RealtimeCodec
from fuzz.targets import SECRET, Target, examples

_COMMANDS: dict[bytes, commands.Command] = {
    b"history": commands.AddHistory((CallerTurn("Hi"), ToolUse("book", "{", '"ok"'), AgentTurn("Done"), Note("n"))),
    b"note": commands.AddHistory((Note("A note"),)),
    b"start": commands.StartTurn(),
    b"commit": commands.CommitTurn(),
    b"request": commands.RequestResponse(1),
    b"prompt": commands.RequestResponse(2, "Say goodbye.", tools=False),
    b"cancel": commands.CancelResponse(),
    b"truncate": commands.Truncate("i1", 0.5, "He"),
    b"reconfigure": commands.Reconfigure("Be brief.", ()),
}


def _converse(make: Callable[[bytes], Codec], data: bytes) -> list[signals.Signal]:
    codec = make(data)
    seen: list[signals.Signal] = []
    try:
        for line in data.replace(b"$SECRET", SECRET.encode()).split(b"\n"):
            _play(codec, line, seen)
            seen += codec.signals
            codec.signals.clear()
    except ProviderError as error:
        assert SECRET not in str(error)  # noqa: PT017
    for signal in seen:
        assert isinstance(signal, signals.Signal)
        if isinstance(signal, signals.ProviderWarning):  # it goes into the log
            assert SECRET not in repr(signal)
        elif isinstance(signal, signals.ResponseDone):
            assert SECRET not in signal.reason
    return seen


def _play(codec: Codec, line: bytes, seen: list[signals.Signal]) -> None:
    command = _COMMANDS.get(line)
    if line == b"answer":
        calls = [signal.call for signal in seen if isinstance(signal, signals.ToolCalled)]
        command = commands.AnswerTools(tuple(ToolAnswer(call, '"ok"') for call in calls[-4:]))
    if command:
        for message in codec.encode(command):
            json.loads(dump(message))
    elif close := re.fullmatch(rb"close (\d{4}) (.*)", line):
        raise codec.explain_close(int(close[1]), close[2].decode(errors="replace"))
    else:
        codec.receive(line)


def _live_codec(data: bytes) -> Codec:
    config = SessionConfig(instructions="Help.", input_format=PCM_16K, output_format=PCM_24K, seeded=b"history" in data)
    return LiveCodec(config, server_vad=b"commit" not in data, behavior="BLOCKING", secrets=[SECRET])


_OPENAI = """
{"type":"session.updated"}
history
{"type":"input_audio_buffer.speech_started"}
{"type":"input_audio_buffer.speech_stopped"}
{"type":"input_audio_buffer.committed","item_id":"u1"}
{"type":"conversation.item.input_audio_transcription.completed","item_id":"u1","transcript":"Hi","status":"completed",
  "usage":{"input_tokens":3,"output_tokens":1,"seconds":1.5}}
{"type":"response.created","response":{"id":"r1"}}
{"type":"response.output_audio.delta","response_id":"r1","item_id":"i1","delta":"AAAAAA=="}
{"type":"response.output_audio_transcript.delta","response_id":"r1","item_id":"i1","delta":"Hello"}
{"type":"response.output_audio_transcript.done","response_id":"r1","item_id":"i2","transcript":"Hello"}
{"type":"response.output_audio.done","response_id":"r1","item_id":"i1"}
cancel
truncate
{"type":"response.done","response":{"id":"r1","status":"cancelled","status_details":{"reason":"turn_detected"},
  "usage":{"input_tokens":9,"output_tokens":5,"output_token_details":{"audio_tokens":4},
  "input_token_details":{"audio_tokens":4,"cached_tokens":3,"cached_tokens_details":{"audio_tokens":1}}}}}

{"type":"session.updated"}
start
commit
request
{"type":"response.created","response":{"id":"r1","metadata":{"brisvox_request":"request_1"}}}
{"type":"response.function_call_arguments.done","response_id":"r1","call_id":"c1","name":"book","arguments":"{}"}
{"type":"response.output_item.done","response_id":"r1",
  "item":{"type":"function_call","status":"completed","call_id":"c1","name":"book","arguments":"{}"}}
{"type":"response.done","response":{"id":"r1","status":"completed",
  "output":[{"type":"function_call","status":"incomplete","call_id":"c2","name":"book"}]}}
answer
reconfigure
prompt
{"type":"error","error":{"code":"conversation_already_has_active_response","event_id":"request_1"}}
{"type":"conversation.item.input_audio_transcription.failed","item_id":"u1","error":{"code":"$SECRET"}}
{"type":"error","error":{"code":"response_cancel_not_active","message":"$SECRET"}}
{"type":"response.done","response":{"id":"r2","status":"failed","status_details":{"error":{"type":"server_error"}}}}
{"type":"error","error":{"code":"session_expired"}}

{"type":"error","error":{"type":"invalid_request_error","code":"invalid_value","param":"session.tools[0]"}}

note
close 3000 insufficient_quota.$SECRET
"""

_GEMINI = """
{"setupComplete":{}}
history
{"voiceActivity":{"type":"ACTIVITY_START"}}
{"serverContent":{"inputTranscription":{"text":"Hi","finished":true}}}
{"voiceActivity":{"type":"ACTIVITY_END"}}
{"serverContent":{"modelTurn":{"parts":[{"inlineData":{"mimeType":"audio/pcm;rate=24000","data":"AA-_AA"}}]}}}
{"serverContent":{"outputTranscription":{"text":"Hello"}}}
{"serverContent":{"generationComplete":true}}
{"serverContent":{"interrupted":true}}
cancel
truncate
{"serverContent":{"turnComplete":true},"usageMetadata":{"promptTokenCount":"9","responseTokenCount":5,
  "promptTokensDetails":[{"modality":"AUDIO","tokenCount":4}],"cachedContentTokenCount":2,"thoughtsTokenCount":1}}
{"goAway":{"timeLeft":"50.5s"}}
close 1011 quota $SECRET

{"setupComplete":{}}
start
commit
request
{"toolCall":{"functionCalls":[{"id":"c1","name":"book","args":{"guests":2}},{"name":"look"}]}}
{"toolCallCancellation":{"ids":["c1"]}}
answer
note
prompt
{"serverContent":{"turnComplete":true,"interactionStatus":"IN_PROGRESS"}}
reconfigure
{"serverContent":{"turnComplete":true,"turnCompleteReason":"MALFORMED_FUNCTION_CALL"}}
{"serverContent":{"turnComplete":true,"turnCompleteReason":"$SECRET"}}

close 1008 permission denied for this model or api key

close 1007 invalid
"""

openai = Target(
    partial(_converse, lambda _: RealtimeCodec("Help.", [SECRET])),
    examples(_OPENAI),
    ["providers/_openai/codec", "providers/_openai/inbound", "providers/_openai/faults"],
)
gemini = Target(
    partial(_converse, _live_codec),
    examples(_GEMINI),
    [f"providers/_gemini/{module}" for module in ("codec", "inbound", "responses", "caller", "state")],
)
