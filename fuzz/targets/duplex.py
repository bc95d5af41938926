"""GPT-Live's codec. A line is one of those in ``providers.py``, ``loud`` or ``quiet``, which are a second of a call."""

import base64

from brisvox._types import commands, signals
from brisvox._types.tools import ToolAnswer
from brisvox.audio import MULAW
from brisvox.errors import ProviderError
from brisvox.providers._live.codec import LiveCodec
from fuzz.targets import SECRET, Target, examples
from fuzz.targets.providers import _play

_SECONDS = {b"loud": b"\x20" * 8000, b"quiet": MULAW.silence(8000)}


def _converse(data: bytes) -> list[signals.Signal]:
    codec = LiveCodec(MULAW, "backend", "the key", [SECRET])
    try:
        for line in data.replace(b"$SECRET", SECRET.encode()).split(b"\n"):
            if audio := _SECONDS.get(line):
                codec.encode_audio(audio)
                codec.receive(b'{"type":"session.output_audio.delta","delta":"%b"}' % base64.b64encode(audio))
            elif line == b"answer":
                calls = [call for each in codec.signals for call in getattr(each, "calls", ())]
                codec.encode(commands.AnswerTools(tuple(ToolAnswer(call, '"ok"') for call in calls[-4:])))
            else:
                _play(codec, line, [])
    except ProviderError as error:
        assert SECRET not in str(error)  # noqa: PT017
    for signal in codec.signals:
        assert isinstance(signal, signals.Signal)
        if isinstance(signal, signals.ProviderWarning | signals.DelegationDone):  # these go into the log
            assert SECRET not in repr(signal)
    return list(codec.signals)


_SEEDS = """
{"type":"session.started"}
history
prompt
loud
{"type":"session.input_transcript.delta","delta":"Hi","start_ms":0,"end_ms":1000}
{"type":"session.output_transcript.delta","delta":"Hello","start_ms":0,"end_ms":1000}
cancel
quiet
{"type":"session.delegation.created"}
{"type":"response.event","event":{"type":"response.output_item.done",
  "item":{"type":"function_call","call_id":"c1","name":"book","arguments":"{}"}}}
{"type":"response.event","event":{"type":"response.completed","response":{"id":"r1","usage":{"input_tokens":3}}}}
answer
request
{"type":"response.event","event":{"type":"response.output_item.done",
  "item":{"type":"message","content":[{"text":"Booked"}]}}}
{"type":"response.event","event":{"type":"response.completed","response":{"id":"r2"}}}
loud
{"type":"session.output_transcript.delta","delta":"Booked","start_ms":2000,"end_ms":3000}
{"type":"session.closed","reason":"$SECRET","usage":{"seconds":3}}

{"type":"session.started"}
request
{"type":"error","error":{"code":"$SECRET","message":"$SECRET","client_event_id":"create1"}}
request
{"type":"response.event","event":{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}}}
close 1011 $SECRET
"""

gpt_live = Target(
    _converse,
    examples(_SEEDS),
    [f"providers/_live/{module}" for module in ("codec", "inbound", "backend", "speech", "caller", "requests")],
)
