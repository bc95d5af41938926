"""The scripted model's turns, as Gemini Live's messages."""

import math
from collections.abc import Callable

import pybase64
import trio

from brisvox._types import signals
from brisvox._types.tools import ToolCall
from brisvox._types.usage import Usage
from brisvox.audio import PCM_24K
from brisvox.testing._shapes import Json, MessageRefused, parse


class TurnMessages:
    """Sends the messages of one model turn. After a blocking tool call, the turn goes on in a further response."""

    def __init__(self, send: Callable[..., None], *, transcribed: bool) -> None:
        self._send = send
        self._transcribed = transcribed
        self.calls: list[ToolCall] = []
        """The current response's tool calls, which are sent together when it ends."""
        self.played_at = -math.inf
        """When the audio so far would finish playing. Gemini holds back ``turnComplete`` until then."""
        self._usage = Usage()

    def translate(self, signal: signals.Signal) -> None:
        match signal:
            case signals.AgentAudio(_, _, audio):
                self.played_at = max(self.played_at, trio.current_time()) + PCM_24K.seconds(len(audio))
                blob = {"mimeType": "audio/pcm;rate=24000", "data": pybase64.b64encode_as_string(audio)}
                self._send({"serverContent": {"modelTurn": {"parts": [{"inlineData": blob}]}}}, repeatable=False)
            case signals.AgentText(_, _, text) if self._transcribed:
                self._send({"serverContent": {"outputTranscription": {"text": text}}}, repeatable=False)
            case signals.ToolCalled(_, call):
                self.calls.append(call)
            case signals.UsageReported(usage):
                self._usage += usage

    def send_calls(self) -> bool:
        """Send the tool calls. Return False instead if any has arguments that are not a JSON object."""
        try:
            calls = [{"id": call.call_id, "name": call.name, "args": parse(call.arguments)} for call in self.calls]
        except MessageRefused:
            return False
        self._send({"toolCall": {"functionCalls": calls}})
        return True

    def complete(self, reason: str = "") -> None:
        content: Json = {"turnComplete": True} | ({"turnCompleteReason": reason} if reason else {})
        self._send({"serverContent": content, "usageMetadata": _usage(self._usage)}, repeatable=False)


def _usage(usage: Usage) -> Json:
    def details(text: int, audio: int) -> list[Json]:
        return [{"modality": kind, "tokenCount": count} for kind, count in (("TEXT", text), ("AUDIO", audio)) if count]

    read = usage.input_text + usage.input_audio
    written = usage.output_text + usage.output_audio
    return {
        "promptTokenCount": read,
        "responseTokenCount": written,
        "totalTokenCount": read + written,
        "promptTokensDetails": details(usage.input_text, usage.input_audio),
        "responseTokensDetails": details(usage.output_text, usage.output_audio),
    }
