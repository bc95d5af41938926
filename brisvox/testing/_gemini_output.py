"""The scripted model's turns, as Gemini Live's messages."""

import math
from collections.abc import Callable, Collection
from typing import Literal

import pybase64
import trio

from brisvox._types import signals
from brisvox._types.tools import ToolCall
from brisvox._types.usage import Usage
from brisvox.audio import PCM_24K
from brisvox.testing._gemini_models import Family
from brisvox.testing._shapes import Json, MessageRefused, parse

Medium = Literal["audio", "transcript", "text"]
"""How a response's words come: as audio with its transcript, or with no audio, as a transcript or as text parts."""


class TurnMessages:
    """Sends the messages of one model turn. After a blocking tool call, the turn goes on in a further response."""

    def __init__(self, send: Callable[..., None], family: Family, *, transcribed: bool) -> None:
        self._send = send
        self._family = family
        self._medium: Medium = "audio"
        self._transcribed = transcribed
        self.calls: list[ToolCall] = []
        """The current response's tool calls, which are sent together when it ends."""
        self.played_at = -math.inf
        """When the audio so far would finish playing. Gemini holds back ``turnComplete`` until then."""
        self._usage = Usage()

    def begin_response(self, medium: Medium) -> None:
        self._medium = medium
        if self._family.sends_empty_messages:
            self._send({})
            self._send({"serverContent": {}})
        if self._family.sends_thoughts:
            self._send_part({"text": "Working out what to say.", "thought": True})

    def translate(self, signal: signals.Signal) -> None:
        match signal:
            case signals.AgentAudio(_, _, audio) if self._medium == "audio":
                self.played_at = max(self.played_at, trio.current_time()) + PCM_24K.seconds(len(audio))
                blob = {"mimeType": "audio/pcm;rate=24000", "data": pybase64.b64encode_as_string(audio)}
                self._send_part({"inlineData": blob})
            case signals.AgentText(_, _, text) if self._medium == "text":
                self._send_part({"text": text})
            case signals.AgentText(_, _, text) if self._transcribed:
                self._send({"serverContent": {"outputTranscription": {"text": text}}}, repeatable=False)
            case signals.ToolCalled(_, call):
                self.calls.append(call)
            case signals.UsageReported(usage):
                self._usage += usage

    def send_calls(self, without_arguments: Collection[str]) -> bool:
        """Send the tool calls. Return False instead if any has arguments that are not a JSON object."""
        try:
            calls = [{"id": call.call_id, "name": call.name, "args": parse(call.arguments)} for call in self.calls]
        except MessageRefused:
            return False
        if self._family.reports_progress and self.played_at > -math.inf:
            self._send({"serverContent": {"generationComplete": True}})
            self._send({"serverContent": {"turnComplete": True, "interactionStatus": "IN_PROGRESS"}})
        calls = [call | {"args": {}} if call["name"] in without_arguments else call for call in calls]
        self._send({"toolCall": {"functionCalls": calls}})
        return True

    def complete(self, reason: str = "") -> None:
        content: Json = {"turnComplete": True} | ({"turnCompleteReason": reason} if reason else {})
        if self._family.reports_progress:
            content["interactionStatus"] = "IDLE"
        self._send({"serverContent": content, "usageMetadata": _usage(self._usage)}, repeatable=False)

    def _send_part(self, part: Json) -> None:
        self._send({"serverContent": {"modelTurn": {"parts": [part]}}}, repeatable=False)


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
