"""A fake of Gemini Live."""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal
from urllib.parse import parse_qs, urlsplit

from brisvox._types import signals
from brisvox._types.entries import AgentTurn, CallerTurn
from brisvox._types.provider import Provider
from brisvox.audio import PCM_16K, pcm16
from brisvox.net._socket import MessageSocket
from brisvox.testing._gemini_output import TurnMessages
from brisvox.testing._gemini_shapes import check_client_message
from brisvox.testing._service import TurnDetection
from brisvox.testing._shapes import Json, MessageRefused, decode_audio
from brisvox.testing._wire import MessageIgnored, WireService, WireSession


class GeminiSession(WireSession):
    """A session of ``FakeGemini``. ``setup`` is the body of the client's ``setup`` message."""

    _binary = True

    def __init__(self, service: "FakeGemini", socket: MessageSocket, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(service, socket, url, headers)
        self.model.input_format = PCM_16K
        self.model.overlaps = False
        self._awaiting_history = False
        self._non_blocking: set[str] = set()
        self._turn: TurnMessages | None = None
        self._calls: dict[str, Literal["blocking", "non-blocking", "withdrawn"]] = {}
        self._reply_owed = False

    def go_away(self, seconds: float = 50.0) -> None:
        self._send({"goAway": {"timeLeft": f"{seconds:g}s"}})
        super().go_away(seconds)

    def expire(self) -> None:
        self.drop(1008, "Connection aborted because the client failed to close it after receiving a GoAway signal")

    def _handle_upgrade(self) -> None:
        key = self.headers.get("x-goog-api-key") or parse_qs(urlsplit(self.url).query).get("key", [""])[0]
        fault = self._account_fault(key)
        if fault == "key":
            self.drop(1007, "API key not valid. Please pass a valid API key.")
        elif fault == "quota":
            self.drop(1011, "You exceeded your current quota, please check your plan and billing details.")

    def _refuse(self, refusal: MessageRefused, message: Json) -> None:
        self.drop(1007, f"Request contains an invalid argument: {refusal.detail}")

    def _read(self, message: Json) -> bytes | None:
        check_client_message(message)
        if ("setup" in message) != (self.setup is None):
            raise MessageRefused("invalid_value", "setup must be the first message, and only the first")
        if "realtimeInput" in message and self._awaiting_history:
            raise MessageIgnored("ignored", "realtime input before the history was closed")
        blob = message.get("realtimeInput", {}).get("audio")
        if blob is None:
            return None
        if not (mime := re.fullmatch(r"audio/pcm(?:;rate=([1-9]\d{4}|[4-9]\d{3}))?", blob["mimeType"])):
            raise MessageRefused("invalid_value", "the audio's mimeType must be audio/pcm;rate=<rate>")
        if (rate := int(mime[1] or 16000)) != self.model.input_format.rate:
            self.model.input_format = pcm16(rate)
        # Gemini also takes base64 in the URL-safe alphabet, and without padding.
        data = blob["data"].replace("-", "+").replace("_", "/")
        padding = "=" * (-len(data) % 4)
        return decode_audio(data + padding)

    def _handle(self, message: Json) -> None:
        match message:
            case {"setup": setup}:
                self._set_up(setup)
            case {"clientContent": content}:
                self._content(content)
            case {"realtimeInput": realtime}:
                self._realtime(realtime)
            case {"toolResponse": {"functionResponses": answers}}:
                self._answers(answers)
            case {"contextUpdate": update}:
                self._configure(
                    update.get("systemInstruction"), update["tools"].get("tools", []) if "tools" in update else None
                )

    def _set_up(self, setup: Json) -> None:
        if not re.search(r"(^|/)models/.", setup["model"]):
            self._note_refusal(MessageRefused("model_not_found", "the model's name must begin with models/"))
            self.drop(1008, "The model is not found for API version v1beta, or is not supported")
            return
        self.setup = setup
        self._configure(setup.get("systemInstruction"), setup.get("tools"))
        realtime = setup.get("realtimeInputConfig", {})
        self.model.server_vad = not realtime.get("automaticActivityDetection", {}).get("disabled")
        self.model.interrupts = realtime.get("activityHandling") != "NO_INTERRUPTION"
        self.model.answers_turns = False  # this session starts replies itself, since a tool call may block one
        self._awaiting_history = setup.get("historyConfig", {}).get("initialHistoryInClientContent", False)
        self._send({"setupComplete": {}})
        self._service.session_changed()

    def _configure(self, instruction: Json | None, tools: list[Json] | None) -> None:
        if instruction is not None:
            self.instructions = _text(instruction)
        if tools is not None:
            functions = [function for tool in tools for function in tool.get("functionDeclarations", [])]
            self.tools = [function["name"] for function in functions]
            self._non_blocking = {function["name"] for function in functions if function.get("behavior") != "BLOCKING"}

    def _content(self, content: Json) -> None:
        if self._awaiting_history:
            self._check_seed()
        for turn in content.get("turns", []):
            self.model.add(AgentTurn(_text(turn)) if turn.get("role") == "model" else CallerTurn(_text(turn)))
        if content.get("turnComplete") and self._awaiting_history:
            self._awaiting_history = False
        elif content.get("turnComplete"):
            self._interrupt()
            self._reply()

    def _realtime(self, realtime: Json) -> None:
        if self.model.server_vad and realtime.keys() & {"activityStart", "activityEnd"}:
            raise MessageRefused("invalid_value", "activity signals need automatic activity detection to be disabled")
        if not self.model.server_vad and "audioStreamEnd" in realtime:
            raise MessageRefused("invalid_value", "audioStreamEnd needs automatic activity detection")
        if self.model.interrupts and realtime.keys() & {"activityStart", "text"}:
            self._interrupt()
        if "activityStart" in realtime:
            self.model.input_buffer.clear()
        if "text" in realtime:
            self.model.add(CallerTurn(realtime["text"]))
            self._reply(realtime["text"])
        if "activityEnd" in realtime or (realtime.get("audioStreamEnd") and self.model.input_buffer.speaking):
            self.model.commit(shortest=0)

    def _answers(self, answers: list[Json]) -> None:
        for answer in answers:
            if (state := self._calls.pop(answer["id"], None)) is None:
                raise MessageRefused("invalid_tool_call_id", "no function call with this id awaits an answer")
            if state == "withdrawn":
                continue
            self.model.answer(answer["id"], json.dumps(answer["response"]))
            if state == "blocking" and "blocking" not in self._calls.values():
                self.model.respond()
            elif state == "non-blocking":
                self._reply_owed |= answer.get("scheduling") != "SILENT"
                if answer.get("scheduling") == "INTERRUPT":
                    self._interrupt()
        if self._reply_owed:
            self._reply()

    def _reply(self, prompt: str = "") -> None:
        """Start a response now, or owe one until the current model turn is over."""
        self._reply_owed = self._turn is not None
        if not self._reply_owed:
            self.model.respond(instructions=prompt)

    def _interrupt(self) -> None:
        if (turn := self._turn) is None:
            return
        self.model.cancel()
        withdrawn = [call_id for call_id, state in self._calls.items() if state != "withdrawn"]
        self._calls.update(dict.fromkeys(withdrawn, "withdrawn"))
        self._forget(withdrawn + [call.call_id for call in turn.calls])
        if withdrawn:
            self._send({"toolCallCancellation": {"ids": withdrawn}})
        self._send({"serverContent": {"interrupted": True}})
        self._turn = None
        turn.complete()

    def _forget(self, call_ids: list[str]) -> None:
        for call_id in call_ids:
            self.model.items.pop(call_id, None)

    def _translate(self, signal: signals.Signal) -> None:
        match signal:
            case signals.SpeechStarted():
                self._send({"voiceActivity": {"type": "ACTIVITY_START"}})
                if self.model.interrupts:
                    self._interrupt()
            case signals.SpeechStopped():
                self._send({"voiceActivity": {"type": "ACTIVITY_END"}})
            case signals.TurnCommitted():
                self._timers.after(0, self._reply)  # after the transcript
            case signals.CallerText(_, text):
                for piece in re.findall(r"\s*\S+", text) if "inputAudioTranscription" in self.setup else ():
                    self._send({"serverContent": {"inputTranscription": {"text": piece}}}, repeatable=False)
            case signals.ResponseStarted():
                self._turn = self._turn or TurnMessages(
                    self._send, transcribed="outputAudioTranscription" in self.setup
                )
            case signals.ResponseDone(retry_after=float() | int()):
                self.drop(1011, "Resource has been exhausted (e.g. check quota).")
            case signals.ResponseDone(_, status, reason) if self._turn and status != "cancelled":
                self._generated(self._turn, reason)
            case _ if self._turn:
                self._turn.translate(signal)

    def _generated(self, turn: TurnMessages, failure: str) -> None:
        if turn.calls and not failure and not turn.send_calls():
            failure = "MALFORMED_FUNCTION_CALL"
        calls = turn.calls
        turn.calls = []
        if failure:
            self._forget([call.call_id for call in calls])
            self._complete(turn, failure if failure.isupper() else "RESPONSE_REJECTED")
            return
        self._calls |= {
            call.call_id: "non-blocking" if call.name in self._non_blocking else "blocking" for call in calls
        }
        if "blocking" not in self._calls.values():
            self._send({"serverContent": {"generationComplete": True}})
            self._timers.at(max(turn.played_at, self.opened_at), partial(self._complete, turn))

    def _complete(self, turn: TurnMessages, reason: str = "") -> None:
        if turn is self._turn:
            self._turn = None
            turn.complete(reason)
            if self._reply_owed:
                self._reply()


def _text(content: Json) -> str:
    return "".join(part["text"] for part in content["parts"])


class FakeGemini(WireService[GeminiSession]):
    """A fake of Gemini Live, for testing through the real ``GeminiLive`` provider.

    It refuses a message by closing with code 1007. A session lasts 590 s, with a ``goAway`` 50 s before its end.
    ``FakeService`` describes the script, settings, records and faults.
    """

    session_limit = 590.0
    _session_type = GeminiSession
    _path = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"

    def provider(self, *, turn_detection: TurnDetection = "server", **options: Any) -> Provider:
        """A ``GeminiLive`` with these options, connected in memory unless they hold a ``url``."""
        from brisvox.providers import GeminiLive

        return GeminiLive(turn_detection=turn_detection, **self._connection(options))
