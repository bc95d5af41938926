"""Translates between the Realtime protocol and our commands and signals."""

import itertools
from collections.abc import Callable, Iterable
from typing import assert_never

import msgspec
import pybase64

from brisvox._containers import BoundedDict
from brisvox._types import commands, signals
from brisvox._types.tools import ToolCall
from brisvox.errors import ProviderError
from brisvox.providers._codec import Codec, Json, given
from brisvox.providers._openai import faults, inbound, outbound
from brisvox.providers._openai.inbound import Error, Event, Item, ResponseBody

_MAX_CALLS = 256
_STATUSES: dict[str | None, signals.ResponseStatus] = {
    None: "completed",
    "completed": "completed",
    "cancelled": "cancelled",
    "incomplete": "incomplete",
}


class _RequestMatcher:
    """Matches responses to our requests, even on servers that do not echo a response's metadata."""

    def __init__(self) -> None:
        self.outstanding: int | None = None  # our request that has been neither answered nor refused
        self._automatic_due = False  # the server's VAD ended a turn, so the server will start the next response
        self._echoes = False  # the server has shown that it echoes metadata

    def requested(self, request_id: int) -> None:
        self.outstanding = request_id

    def expect_automatic(self, due: bool) -> None:
        self._automatic_due = due

    def started(self, echoed: int | None) -> int | None:
        """The request that a new response answers, or None if the server began it unasked."""
        if echoed is not None:
            self._echoes = True
            return self.settle(echoed)
        by_itself = self._automatic_due or self._echoes
        self._automatic_due = False
        return None if by_itself else self.settle(self.outstanding)

    def settle(self, request_id: int | None) -> int | None:
        if request_id == self.outstanding:
            self.outstanding = None
        return request_id


class RealtimeCodec(Codec):
    def __init__(self, instructions: str, secrets: Iterable[str] = ()) -> None:
        super().__init__(secrets)
        self._instructions = instructions
        self._serial = itertools.count(1)
        self._requests = _RequestMatcher()
        self._active: str | None = None
        # The active response's tool calls. One is held until it is known to be whole, and None once it is signalled.
        self._calls = BoundedDict[str, ToolCall | None](_MAX_CALLS)
        self._transcribed = BoundedDict[str, None](16)  # the latest items whose transcript came in deltas

    def encode_audio(self, audio: bytes) -> bytes:
        return b'{"type":"input_audio_buffer.append","audio":"%b"}' % pybase64.b64encode(audio)

    def encode(self, command: commands.Command) -> list[Json]:
        match command:
            case commands.Truncate():
                return [outbound.item_truncate(command)]
            case commands.AddHistory(entries):
                return list(outbound.history(entries, self._serial))
            case commands.StartTurn():
                return [{"type": "input_audio_buffer.clear"}]
            case commands.CommitTurn():
                return [{"type": "input_audio_buffer.commit"}]
            case commands.RequestResponse(request_id):
                self._requests.requested(request_id)
                return [outbound.response_create(command, self._instructions)]
            case commands.CancelResponse():
                self._requests.expect_automatic(False)
                # The cancel names its response, so that if it arrives late it cannot stop the next one.
                return [given(type="response.cancel", response_id=self._active)]
            case commands.AnswerTools(answers):
                return [outbound.tool_output(answer.call.call_id, answer.output) for answer in answers]
            case commands.Reconfigure(instructions, tools):
                self._instructions = instructions
                return [{"type": "session.update", "session": outbound.agent_settings(instructions, tools)}]
            case _:
                assert_never(command)

    def explain_close(self, code: int, reason: str) -> ProviderError:
        # A refused account's reason reads "<type>.<code>".
        fault = faults.permanent_fault(*reason.split("."))
        return fault or ProviderError(f"the connection closed with code {code}", permanent=code == 3000)

    def decode(self, message: bytes) -> None:
        try:
            event = inbound.read_event(message)
        except msgspec.ValidationError:
            if inbound.read_event_type(message).type in _HANDLERS:
                raise
            return  # an event that we do not know may use our fields' names for other things
        if handler := _HANDLERS.get(event.type):
            handler(self, event)

    def _session_updated(self, event: Event) -> None:
        self.ready = True

    def _speech_started(self, event: Event) -> None:
        self._requests.expect_automatic(False)
        self.signals.append(signals.SpeechStarted())

    def _speech_stopped(self, event: Event) -> None:
        self._requests.expect_automatic(self._active is None)
        self.signals.append(signals.SpeechStopped())

    def _committed(self, event: Event) -> None:
        self.signals.append(signals.TurnCommitted(_item_id(event)))

    def _caller_text(self, event: Event) -> None:
        final = event.status in (None, "completed")  # xAI repeats this event as the transcript grows
        self.signals.append(signals.CallerText(_item_id(event), (event.transcript or "").strip(), final))
        if final and (tokens := inbound.read_tokens(event.usage)):
            self.signals.append(signals.UsageReported(tokens.of_transcription()))

    def _caller_text_failed(self, event: Event) -> None:
        self.signals.append(signals.CallerText(_item_id(event), "", failed=True))
        self.signals.append(
            signals.ProviderWarning(f"transcription_failed.{self.safe_code(inbound.read_error(event.error).name)}")
        )

    def _response_created(self, event: Event) -> None:
        response = inbound.read_response(event.response)
        echoed = outbound.request_of((response.metadata or {}).get(outbound.REQUEST_KEY))
        self._active = response.id
        self._calls.clear()
        self.signals.append(signals.ResponseStarted(response.id, self._requests.started(echoed)))

    def _audio(self, event: Event) -> None:
        audio = pybase64.b64decode(event.delta, validate=True)
        self.signals.append(signals.AgentAudio(event.response_id, _item_id(event), audio))

    def _audio_done(self, event: Event) -> None:
        self.signals.append(signals.AgentAudioDone(event.response_id, _item_id(event)))

    def _text(self, event: Event) -> None:
        if event.item_id not in self._transcribed:
            self._transcribed[event.item_id] = None
        self.signals.append(signals.AgentText(event.response_id, _item_id(event), event.delta))

    def _text_done(self, event: Event) -> None:
        if event.transcript and event.item_id not in self._transcribed:
            self.signals.append(signals.AgentText(event.response_id, _item_id(event), event.transcript))

    def _arguments_done(self, event: Event) -> None:
        # This also comes for a call that a cancel cut short, so it counts only if its response completes.
        if event.call_id and event.name and event.call_id not in self._calls:
            self._calls[event.call_id] = ToolCall(event.call_id, event.name, event.arguments)

    def _item_done(self, event: Event) -> None:
        self._signal_call(event.response_id, inbound.read_item(event.item))

    def _signal_call(self, response_id: str, item: Item) -> None:
        if item.type != "function_call" or not item.call_id or not item.name:
            return
        if item.call_id in self._calls and self._calls[item.call_id] is None:
            return
        if item.status in (None, "completed"):
            self.signals.append(
                signals.ToolCalled(response_id, ToolCall(item.call_id, item.name, item.arguments or ""))
            )
            self._calls[item.call_id] = None
        else:
            self._calls.pop(item.call_id, None)

    def _response_done(self, event: Event) -> None:
        response = inbound.read_response(event.response)
        status = _STATUSES.get(response.status, "failed")
        reason = self._reason(response)
        details = response.status_details
        wait = faults.rate_limit_wait(details.error) if isinstance(details, inbound.StatusDetails) else None
        for item in response.output or ():
            if item.status or status == "completed":
                self._signal_call(response.id, item)
        if response.id == self._active:
            if status == "completed":
                self.signals.extend(signals.ToolCalled(response.id, call) for call in self._calls.values() if call)
            self._active = None
            self._calls.clear()
        self.signals.append(signals.ResponseDone(response.id, status, "" if status == "completed" else reason, wait))
        if tokens := inbound.read_tokens(response.usage) or inbound.read_tokens(event.usage):
            self.signals.append(signals.UsageReported(tokens.of_response()))

    def _reason(self, response: ResponseBody) -> str:
        details = response.status_details
        if not isinstance(details, inbound.StatusDetails):
            return ""  # xAI sends free text
        if error := details.error:
            if fault := faults.permanent_fault(error.name, error.type):
                raise fault
            return self.safe_code(error.name)
        return self.safe_code(details.reason) if details.reason else ""

    def _error(self, event: Event) -> None:
        error = inbound.read_error(event.error)
        if fault := self._session_fault(error):
            raise fault
        request_id = outbound.request_of(error.event_id)
        if error.name == "conversation_already_has_active_response":
            request_id = request_id if error.event_id else self._requests.outstanding
        elif not faults.is_harmless(error):
            self.signals.append(signals.ProviderWarning(self.safe_code(error.name)))
        if request_id is not None:
            self.signals.append(signals.RequestRefused(request_id))
            self._requests.settle(request_id)

    def _session_fault(self, error: Error) -> ProviderError | None:
        if fault := faults.permanent_fault(error.name, error.type):
            return fault
        if error.name == "session_expired":
            return ProviderError("the session expired")
        if self.ready:
            return None
        where = f" at {self.safe_code(error.param)}" if error.param else ""
        refusal = f"the service refused the session's setup ({self.safe_code(error.name)}{where})"
        if faults.is_transient(error):
            return ProviderError(refusal)
        return ProviderError(f"{refusal}: check the voice, the tools and the provider's options", permanent=True)


def _item_id(event: Event) -> str:
    if not event.item_id:
        raise ValueError("the event names no item")
    return event.item_id


_HANDLERS: dict[str, Callable[[RealtimeCodec, Event], None]] = {
    "session.updated": RealtimeCodec._session_updated,
    "input_audio_buffer.speech_started": RealtimeCodec._speech_started,
    "input_audio_buffer.speech_stopped": RealtimeCodec._speech_stopped,
    "input_audio_buffer.committed": RealtimeCodec._committed,
    "conversation.item.input_audio_transcription.completed": RealtimeCodec._caller_text,
    "conversation.item.input_audio_transcription.failed": RealtimeCodec._caller_text_failed,
    "response.created": RealtimeCodec._response_created,
    "response.output_audio.delta": RealtimeCodec._audio,
    "response.output_audio.done": RealtimeCodec._audio_done,
    "response.output_audio_transcript.delta": RealtimeCodec._text,
    "response.output_audio_transcript.done": RealtimeCodec._text_done,
    "response.function_call_arguments.done": RealtimeCodec._arguments_done,
    "response.output_item.done": RealtimeCodec._item_done,
    "response.done": RealtimeCodec._response_done,
    "error": RealtimeCodec._error,
}
