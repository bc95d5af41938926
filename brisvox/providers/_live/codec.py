"""Translates between GPT-Live's protocol and our commands and signals. The model's stream of audio is its clock."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import assert_never

import pybase64

from brisvox._types import commands, signals
from brisvox._types.entries import CallerTurn, Entry
from brisvox.audio import AudioFormat, level_meter
from brisvox.errors import ProviderError
from brisvox.providers._codec import NOTE, Codec, Json
from brisvox.providers._live import inbound, outbound
from brisvox.providers._live.answers import AnswerFinder
from brisvox.providers._live.backend import Backend, Phase
from brisvox.providers._live.caller import CallerGate
from brisvox.providers._live.requests import Requests
from brisvox.providers._live.speech import SpeechGate
from brisvox.providers._openai import faults
from brisvox.providers._openai.inbound import Error, read_event_type

_AUDIBLE = 16.0  # A-law has no zero, and the stream begins with a faint hiss
_STOP = NOTE + "The caller cannot hear the rest of what you are saying. Stop speaking now, and do not go on with it."
_EARLIER = NOTE + "These notes are a record of earlier parts of this call. Do not reply to them."
_REMEDIES = {
    "credit_balance_exhausted": "check the account's plan and billing",
    "forbidden": "check the voice, and that the account may use the model",
}
_RESPONSE_ENDS = ("response.completed", "response.failed", "response.incomplete")


class LiveCodec(Codec):
    """A command often has to wait for something in the stream, and its messages then go through ``reply``."""

    def __init__(self, format: AudioFormat, backend_model: str, key_source: str, secrets: Iterable[str] = ()) -> None:
        super().__init__(secrets)
        self.billed = 0.0
        """The seconds that the service last said it has billed."""
        self.lead = 0.0
        """By how much more audio has been sent than time has passed. The session keeps it up to date."""
        self._format = format
        self._backend_model = backend_model
        self._key_source = key_source
        self._level_of = level_meter(format)
        self._speech = SpeechGate(format, self.signals.append)
        self._caller = CallerGate(self.signals.append)
        self._owed = deque[Json]()
        self._send = self._owed.append
        self._backend = Backend(self.signals.append, self._send)
        self._requests = Requests(self._backend, self._speech, self._caller, self._send)
        self._answer: AnswerFinder | None = None
        self._quiet_message: bytes | None = None
        self._quiet_seconds = 0.0

    @property
    def streamed(self) -> float:
        return self._speech.position

    @property
    def backlog(self) -> float:
        """The seconds of audio that the model has yet to hear. It makes as much audio as it has heard.

        The clock is a second measure, so that frames which the service leaves out do not count for ever.
        """
        return max(0.0, min(self.lead, self._caller.position - self._speech.position))

    def encode_audio(self, audio: bytes) -> bytes:
        if audio:
            seconds = len(audio) / self._format.bytes_per_second
            self.lead += seconds
            self._caller.hear(self._level_of(audio), seconds)
        return b'{"type":"session.input_audio.append","audio":"%b"}' % pybase64.b64encode(audio)

    def encode(self, command: commands.Command) -> list[Json]:
        match command:
            case commands.AddHistory(entries):
                self._tell(entries)
            case commands.RequestResponse():
                self._requests.add(command, self._heard)
            case commands.AnswerTools(answers):
                self._backend.answer(answers)
            case commands.CancelResponse():
                self._requests.drop()
                self._owed += outbound.thinking(_STOP) if self._speech.mute() else []
            case commands.StartTurn() | commands.PauseTurn() | commands.ResumeTurn() | commands.CommitTurn():
                pass
            case commands.Truncate() | commands.Reconfigure():
                pass
            case _:
                assert_never(command)
        return self._take_owed()

    def tell_earlier(self, entries: Sequence[Entry]) -> list[Json]:
        """The messages for the part of a history for which the session's start had no room."""
        for message in outbound.thinking("\n".join([_EARLIER, *(outbound.retell(e, in_full=False) for e in entries)])):
            self._send(message)
        self._backend.tell("developer", "\n".join([_EARLIER, *map(outbound.retell, entries)]))
        return self._take_owed()

    def explain_close(self, code: int, reason: str) -> ProviderError:
        fault = self._permanent_fault(*reason.split("."))
        return fault or ProviderError(f"the connection closed with code {code}", permanent=code == 3000)

    def receive(self, message: bytes) -> None:
        super().receive(message)
        while self._owed:
            self.reply(self._owed.popleft())

    def decode(self, message: bytes) -> None:
        if message == self._quiet_message:  # most messages are this one
            self._quiet(self._quiet_seconds)
            return
        match read_event_type(message).type:
            case "session.started":
                self.ready = True
            case "error":
                self._error(inbound.read_failure(message))
            case "session.closed":
                closed = inbound.read_status(message)
                self.billed = max(self.billed, closed.usage.seconds)
                raise ProviderError(f"the service ended the session ({self.safe_code(closed.reason)})")
            case _ if not self.ready:
                pass
            case "session.output_audio.delta":
                self._audio(inbound.read_audio(message).delta, message)
            case "session.output_transcript.delta":
                self._agent_words(inbound.read_words(message))
            case "session.input_transcript.delta":
                words = inbound.read_words(message)
                self._caller.words(words.delta, words.start_ms / 1000, words.end_ms / 1000)
            case "session.delegation.created":
                self._delegated()
            case "response.event":
                self._backend_event(inbound.read_wrapped(message).event)
            case "session.usage.updated":
                self.billed = max(self.billed, inbound.read_status(message).usage.seconds)

    @property
    def _heard(self) -> float:
        return self._caller.position - self.backlog

    def _take_owed(self) -> list[Json]:
        return [self._owed.popleft() for _ in range(len(self._owed))]

    def _tell(self, entries: Iterable[Entry]) -> None:
        """The service may not show the backend what only the voice model was told, so each gets it."""
        for entry in entries:
            for message in outbound.thinking(outbound.retell(entry, in_full=False)):
                self._send(message)
            if isinstance(entry, CallerTurn):
                self._backend.tell("user", entry.text)
            else:
                self._backend.tell("developer", outbound.retell(entry))

    def _audio(self, audio: bytes, message: bytes) -> None:
        if len(audio) % self._format.width:
            raise ValueError("the audio ends in half a sample")
        if not audio:
            return
        if self._level_of(audio) < _AUDIBLE:
            self._quiet_message = bytes(message)
            self._quiet_seconds = self._format.seconds(len(audio))
            self._quiet(self._quiet_seconds)
            return
        if self._speech.open is None:
            self._caller.advance(self._heard, answered=True)
            self._speech.begin(self._requests.take_for_speech())
        self._speech.sound(audio)
        self._advance()

    def _quiet(self, seconds: float) -> None:
        self._speech.quiet(seconds)
        self._advance()

    def _advance(self) -> None:
        heard = self._heard
        self._caller.advance(heard)
        self._requests.advance(heard)
        if self._backend.phase is Phase.ANSWERED:  # no request has come with the answers, and it blocks until asked
            self._backend.ask()

    def _agent_words(self, words: inbound.Words) -> None:
        end = words.end_ms / 1000
        response_id = self._speech.words(words.delta, words.start_ms / 1000, end)
        if self._answer is None or self._backend.phase is not Phase.IDLE:
            return
        if self._answer.found_with(words.delta, end) and response_id is not None:
            self._answer = None
            self.signals.append(signals.DelegationSpoken(response_id))

    def _delegated(self, response_id: str = "") -> None:
        if self._backend.phase is Phase.IDLE:
            self._caller.advance(self._heard, answered=True)
        if self._backend.started(response_id):
            self._requests.delegation_started()

    def _backend_event(self, event: inbound.BackendEvent) -> None:
        response = event.response
        if event.type == "response.created":
            self._delegated(response.id)
        elif event.type == "response.output_item.done":
            self._backend.item_done(event.item)
        elif event.type in _RESPONSE_ENDS and self._backend.is_news(response.id):
            if response.usage is not None:
                self.signals.append(signals.UsageReported(response.usage.as_usage(), self._backend_model))
            failure = "" if event.type == "response.completed" else event.type.removeprefix("response.")
            if failure and response.error is not None:
                failure = self._survivable(response.error, "a failed response")
            answer = self._backend.ended(failure, faults.rate_limit_wait(response.error))
            self._answer = None if answer is None else AnswerFinder(answer, self._speech.position)

    def _error(self, failure: inbound.Failure) -> None:
        error = failure.error
        code = self._survivable(error, "an error")
        wait = faults.rate_limit_wait(error)
        if not self.ready:
            where = f" at {self.safe_code(error.param)}" if error.param else ""
            refusal = f"the service refused the session's setup ({code}{where})"
            if faults.is_transient(error):
                raise ProviderError(refusal, retry_after=wait or 0.0)
            raise ProviderError(f"{refusal}: check the models, the voice and the tools", permanent=True)
        event_id = error.client_event_id or failure.client_event_id or ""
        if event_id.startswith(outbound.CREATE_ID):
            self._backend.refused(event_id, code, wait)
        else:
            self.signals.append(signals.ProviderWarning(code))

    def _survivable(self, error: Error, what: str) -> str:
        """The error's code. It is raised if a new session would meet it too."""
        self.log_text(what, error.text)
        if fault := self._permanent_fault(error.name, error.type):
            raise fault
        return self.safe_code(error.name)

    def _permanent_fault(self, *codes: str | None) -> ProviderError | None:
        for code in codes:
            if code in _REMEDIES:
                return ProviderError(f"the service reported {code}: {_REMEDIES[code]}", permanent=True)
        return faults.permanent_fault(*codes, key_source=self._key_source)
