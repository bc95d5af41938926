"""A fake of Gemini Live."""

import json
import re
from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal
from urllib.parse import parse_qs, urlsplit

from brisvox._types import signals
from brisvox._types.entries import AgentTurn, CallerTurn, ToolUse
from brisvox._types.provider import Provider
from brisvox.audio import PCM_16K, pcm16
from brisvox.net._socket import MessageSocket
from brisvox.testing._gemini_handles import HandleStore
from brisvox.testing._gemini_models import Family, family_of
from brisvox.testing._gemini_output import Medium, TurnMessages
from brisvox.testing._gemini_shapes import check_client_message
from brisvox.testing._script import Script
from brisvox.testing._service import TurnDetection
from brisvox.testing._shapes import Json, MessageRefused, decode_audio
from brisvox.testing._wire import MessageIgnored, WireService, WireSession


class GeminiSession(WireSession):
    """A session of ``FakeGemini``. ``setup`` is the body of the client's ``setup`` message."""

    _binary = True
    _service: "FakeGemini"

    def __init__(self, service: "FakeGemini", socket: MessageSocket, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(service, socket, url, headers)
        self.model.input_format = PCM_16K
        self.model.overlaps = False
        self._awaiting_history = False
        self._family = Family()
        self._thinking_level: str | None = None
        self._non_blocking: set[str] = set()
        self._without_arguments: set[str] = set()
        self._after_transcript: list[Json] = []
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
            case {"contextUpdate": _} if not self._family.updates_context:
                raise MessageRefused("unknown_parameter", "this model does not support contextUpdate")
            case {"contextUpdate": update}:
                self._configure(
                    update.get("systemInstruction"), update["tools"].get("tools", []) if "tools" in update else None
                )

    def _set_up(self, setup: Json) -> None:
        if not re.search(r"(^|/)models/.", setup["model"]):
            self._note_refusal(MessageRefused("model_not_found", "the model's name must begin with models/"))
            self.drop(1008, "The model is not found for API version v1beta, or is not supported")
            return
        self._family = family_of(setup["model"])
        self._thinking_level = setup.get("generationConfig", {}).get("thinkingConfig", {}).get("thinkingLevel")
        self._family.check_level(self._thinking_level)
        self._configure(setup.get("systemInstruction"), setup.get("tools"))
        if (handle := setup.get("sessionResumption", {}).get("handle")) and not self._resume(handle):
            return
        self.setup = setup
        realtime = setup.get("realtimeInputConfig", {})
        self.model.server_vad = not realtime.get("automaticActivityDetection", {}).get("disabled")
        self.model.interrupts = realtime.get("activityHandling") != "NO_INTERRUPTION"
        self.model.answers_turns = False  # this session starts replies itself, since a tool call may block one
        self._awaiting_history = setup.get("historyConfig", {}).get("initialHistoryInClientContent", False)
        self._send({"setupComplete": {}})
        self._offer_handle()
        self._service.session_changed()

    def _resume(self, handle: str) -> bool:
        stored = self._service._handles.find(handle)
        if stored is None:
            self._note_refusal(MessageRefused("session_not_found", "the resumption handle is not known"))
            self.drop(1008, "BidiGenerateContent session not found")
            return False
        if stored.session.open:
            self._note_refusal(MessageRefused("session_in_use", "the session to resume is still open"))
            self.drop()
            return False
        for entry in stored.conversation:
            self.model.add(entry)
        return True

    def _offer_handle(self) -> None:
        if "sessionResumption" in self.setup and self._service.issues_handles:
            update = {"newHandle": self._service._handles.issue(self), "resumable": True}
            self._send({"sessionResumptionUpdate": update})

    def _configure(self, instruction: Json | None, tools: list[Json] | None) -> None:
        if instruction is not None:
            self.instructions = _text(instruction)
        if tools is not None:
            self._declare([function for tool in tools for function in tool.get("functionDeclarations", [])])

    def _declare(self, functions: list[Json]) -> None:
        behaviors = {each["name"]: each.get("behavior", self._family.default_behavior) for each in functions}
        if "BLOCKING" in behaviors.values() and self._thinking_level in self._family.levels_without_blocking:
            raise MessageRefused("invalid_value", "blocking functions are not supported at this thinking level")
        self.tools = [function["name"] for function in functions]
        self._non_blocking = {name for name, behavior in behaviors.items() if behavior != "BLOCKING"}
        # The service ignores this field, so the model knows of no parameters.
        self._without_arguments = {function["name"] for function in functions if "parametersJsonSchema" in function}

    def _content(self, content: Json) -> None:
        if self._awaiting_history:
            self._check_seed()
        turns = content.get("turns", [])
        for turn in turns:
            self._remember(turn)
        if self._awaiting_history:
            self._awaiting_history = not content.get("turnComplete")
        elif content.get("turnComplete"):
            self._interrupt()
            self._reply(_text(turns[-1]) if turns else "")
        elif self._family.any_text_interrupts and self.model.active:
            self._interrupt()

    def _remember(self, turn: Json) -> None:
        for part in turn["parts"]:
            if "text" not in part and not (self._awaiting_history and self._family.takes_function_parts):
                raise MessageRefused("invalid_value", "this model takes only text parts here")
            if call := part.get("functionCall"):
                self.model.add(ToolUse(call["name"], json.dumps(call.get("args", {})), ""), call.get("id"))
            elif answer := part.get("functionResponse"):
                self.model.answer(answer.get("id", ""), json.dumps(answer["response"]))
        if any("text" in part for part in turn["parts"]):
            self.model.add(AgentTurn(_text(turn)) if turn.get("role") == "model" else CallerTurn(_text(turn)))

    def _realtime(self, realtime: Json) -> None:
        if self.model.server_vad and realtime.keys() & {"activityStart", "activityEnd"}:
            raise MessageRefused("invalid_value", "activity signals need automatic activity detection to be disabled")
        if not self.model.server_vad and "audioStreamEnd" in realtime:
            raise MessageRefused("invalid_value", "audioStreamEnd needs automatic activity detection")
        if not self.model.server_vad and "text" in realtime:
            self.model.add(CallerTurn(realtime["text"]))
            raise MessageIgnored("ignored", "realtime text starts no turn while activity detection is disabled")
        if self.model.interrupts and realtime.keys() & {"activityStart", "text"}:
            self._interrupt()
        if "activityStart" in realtime:
            self.model.input_buffer.clear()
        if "text" in realtime:
            self.model.add(CallerTurn(realtime["text"]))
            self._reply(realtime["text"])
        stream_ended = realtime.get("audioStreamEnd") and self._family.heeds_stream_end
        if "activityEnd" in realtime or (stream_ended and self.model.input_buffer.speaking):
            self.model.commit(shortest=0)

    def _answers(self, answers: list[Json]) -> None:
        for answer in answers:
            if (state := self._calls.pop(answer["id"], None)) is None:
                raise MessageRefused("invalid_tool_call_id", "no function call with this id awaits an answer")
            if state == "withdrawn":
                continue
            self.model.answer(answer["id"], json.dumps(answer["response"]))
            if state == "blocking" and "blocking" not in self._calls.values():
                self._go_on_after_results()
            elif state == "non-blocking":
                self._reply_owed |= answer.get("scheduling") != "SILENT"
                if answer.get("scheduling") == "INTERRUPT":
                    self._interrupt()
        if self._reply_owed:
            self._reply()

    def _go_on_after_results(self) -> None:
        self._offer_handle()  # though the answer has yet to come
        if self._turn and self._family.ends_turn_at_result:
            self._send({"serverContent": {"generationComplete": True}})
            self._turn.complete()
            self._turn = None
        self.model.respond()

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
                self._report_activity("ACTIVITY_START")
                if self.model.interrupts:
                    self._interrupt()
            case signals.SpeechStopped():
                self._report_activity("ACTIVITY_END")
            case signals.TurnCommitted():
                self._timers.after(0, self._reply)  # after the transcript
            case signals.CallerText(_, text):
                self._transcribe(text)
            case signals.ResponseStarted():
                self._begin_response()
            case signals.ResponseDone(retry_after=float() | int()):
                self.drop(1011, "Resource has been exhausted (e.g. check quota).")
            case signals.ResponseDone(_, status, reason) if self._turn and status != "cancelled":
                self._generated(self._turn, reason)
            case _ if self._turn:
                self._turn.translate(signal)

    def _report_activity(self, kind: str) -> None:
        message = {"voiceActivity": {"type": kind}}
        if kind == "ACTIVITY_END" and self._family.transcript_precedes_end and not self._service.transcript_delay:
            self._after_transcript.append(message)
        elif self._family.reports_activity:
            self._send(message)

    def _transcribe(self, text: str) -> None:
        if "inputAudioTranscription" in self.setup or self._family.transcribes_unasked:
            for piece in re.findall(r"\s*\S+", text):
                self._send({"serverContent": {"inputTranscription": {"text": piece}}}, repeatable=False)
        while self._after_transcript:
            self._send(self._after_transcript.pop())

    def _begin_response(self) -> None:
        if "sessionResumption" in self.setup:
            self._send({"sessionResumptionUpdate": {}})  # it cannot be resumed in mid-answer
        if self._turn is None:
            self._turn = TurnMessages(self._send, self._family, transcribed="outputAudioTranscription" in self.setup)
        steps = self.model.active.steps if self.model.active else ()
        speaks = any(isinstance(signal, signals.AgentAudio) for _, signal in steps)
        faults = self._service._audio_faults
        self._turn.begin_response(faults.popleft() if speaks and faults else "audio")

    def _generated(self, turn: TurnMessages, failure: str) -> None:
        if turn.calls and not failure and not turn.send_calls(self._without_arguments):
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
            self._offer_handle()
            if self._reply_owed:
                self._reply()


def _text(content: Json) -> str:
    return "".join(part.get("text", "") for part in content["parts"])


class FakeGemini(WireService[GeminiSession]):
    """A fake of Gemini Live, for testing through the real ``GeminiLive`` provider.

    It refuses a message by closing with code 1007. A session lasts 590 s, with a ``goAway`` 50 s before its end.
    What it accepts, and the order of its messages, follow the model that the setup names. ``FakeService`` describes the
    script, settings, records and faults.

    A client that asks for resumption is sent a handle after its setup, after tool results and after each model turn,
    unless ``issues_handles`` is false.
    """

    session_limit = 590.0
    issues_handles: bool = True
    _session_type = GeminiSession
    _path = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"

    def __init__(self, script: Script = ()) -> None:
        super().__init__(script)
        self._handles = HandleStore()
        self._audio_faults: deque[Medium] = deque()

    def omit_audio(self, count: int = 1, *, words: Literal["transcript", "text"] = "transcript") -> None:
        """Send the next ``count`` spoken replies with no audio. Their ``words`` come as a transcript or text parts."""
        self._audio_faults += [words] * count

    def forget_handles(self) -> None:
        """Refuse every resumption handle that has been issued so far."""
        self._handles.clear()

    def provider(self, *, turn_detection: TurnDetection = "server", **options: Any) -> Provider:
        """A ``GeminiLive`` with these options, connected in memory unless they hold a ``url``."""
        from brisvox.providers import GeminiLive

        return GeminiLive(turn_detection=turn_detection, **self._connection(options))
