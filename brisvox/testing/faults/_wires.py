"""What crossed one provider session's wire, in the same terms for both protocols."""

import json
from collections.abc import Iterator
from math import inf
from typing import Any, Literal, NamedTuple

import attrs

from brisvox._types import signals
from brisvox._types.entries import CallerTurn
from brisvox.audio import Clip
from brisvox.testing._realtime import RealtimeSession
from brisvox.testing._shapes import Json
from brisvox.testing._speech import transcribe
from brisvox.testing._wire import WireSession

Role = Literal["caller", "agent", "other"]
_ROLES: dict[str, Role] = {"user": "caller", "assistant": "agent", "model": "agent"}
_RECAP_ROLES: dict[str, Role] = {"Caller": "caller", "You": "agent"}
_LATE_EVENTS = (
    "response.output_audio.delta",
    "response.output_item.done",
    "response.done",
    "input_audio_buffer.committed",
    "conversation.item.input_audio_transcription.completed",
)


class Told(NamedTuple):
    at: float
    role: Role
    text: str


@attrs.define
class Item:
    """One utterance of the model's, as far as it reached the engine."""

    id: str
    arrived: float
    tag: str = ""
    seconds: float = 0.0
    text_arrived: float = inf


@attrs.define(eq=False)
class Wire:
    """Times are those of arrival, at either end."""

    session: WireSession
    service: int
    """Its place in the fail-over order."""
    closed_at: float
    impaired_at: float
    """From when it ignored messages, or read them late."""
    items: list[Item] = attrs.Factory(list)
    requests: list[float] = attrs.Factory(list)
    responses: list[float] = attrs.Factory(list)
    speech_starts: list[float] = attrs.Factory(list)
    manual_turns: list[tuple[float, float]] = attrs.Factory(list)
    """When the engine began and committed each."""
    transcripts: list[Told] = attrs.Factory(list)
    calls: dict[str, float] = attrs.Factory(dict)
    withdrawn: set[str] = attrs.Factory(set)
    answers: list[tuple[float, str]] = attrs.Factory(list)
    told: list[Told] = attrs.Factory(list)
    """All the text that the engine put into the model's memory."""
    truncations: list[tuple[str, float]] = attrs.Factory(list)

    @classmethod
    def of(cls, session: WireSession, service: int, impaired_at: float) -> "Wire":
        wire = cls(session, service, inf if session.closed_at is None else session.closed_at, impaired_at)
        wire._read_model()
        for at, message in session.delivered:
            wire._from_service(at, message)
        for at, message in session.received:
            wire._from_engine(at, message)
        return wire

    @property
    def can_truncate(self) -> bool:
        return isinstance(self.session, RealtimeSession)

    @property
    def caller_text(self) -> str:
        """All that the model has of the caller's words, whether it heard them or was told."""
        heard = (self.session.model.items.get(signal.item_id) for _, signal in self._signals(signals.TurnCommitted))
        spoken = "".join(entry.text for entry in heard if isinstance(entry, CallerTurn))
        return spoken + "".join(told.text for told in self.told if told.role == "caller")

    def shows_barge_ins(self, sound: tuple[float, float]) -> bool:
        """A turn of the engine's finding cannot be told from a replayed one until the session has responded."""
        start, end = sound
        if self.manual_turns and not (self.responses and self.responses[0] < start):
            return False
        return self.session.opened_at <= end < min(self.closed_at, self.impaired_at)

    @property
    def reported_turns(self) -> list[tuple[float, float]]:
        """From each report of the caller's starting to the next of their stopping, if that came."""
        stops = [at for at, _ in self._signals(signals.SpeechStopped) if at < self.closed_at]
        starts = [at for at, _ in self._signals(signals.SpeechStarted) if stops and at <= stops[-1]]
        return [(start, next(stop for stop in stops if stop >= start)) for start in starts]

    @property
    def placed_transcripts(self) -> list[Told]:
        """Gemini's have no ids. A late one passes for the next turn's own, which is given up for its audio if the
        session is lost before that turn is answered. Not so if it came before that turn's end, and its own turn
        has no words.
        """
        if self.can_truncate:
            return self.transcripts
        commits = [at for at, _ in self._signals(signals.TurnCommitted) if at < self.closed_at]
        answered = max((at for at, _ in self._signals(signals.AgentAudio) if at < self.closed_at), default=-inf)
        turns = self.manual_turns or [
            (start, min((commit for commit in commits if commit > start), default=inf)) for start in self.speech_starts
        ]

        placed = []
        last_was_late = False
        for number, told in enumerate(self.transcripts, 1):
            begun = [turn for turn in turns if turn[0] <= told.at]
            _, commit = max(begun, default=(-inf, -inf))
            # A session that reads late learns late that the engine has begun another turn.
            began_unread = self.impaired_at <= told.at and len(begun) < len(self.manual_turns)
            late = told.at < commit or len(begun) > number or (began_unread and last_was_late)
            can_be_told_apart = len(begun) == number + 1 and told.at < commit - 0.11 and not last_was_late
            if not late or can_be_told_apart or (commit <= answered and not began_unread):
                placed.append(told)
            last_was_late = late
        return placed

    def _signals(self, kind: type) -> Iterator[tuple[float, Any]]:
        return (record for record in self.session.signals if isinstance(record.message, kind))

    def _read_model(self) -> None:
        items: dict[str, Item] = {}
        audio: dict[str, bytes] = {}
        format = self.session.model.output_format
        for at, signal in self.session.signals:
            match signal:
                case _ if at > self.closed_at:
                    break
                case signals.AgentAudio(_, item_id, chunk):
                    items.setdefault(item_id, Item(item_id, at)).seconds += format.seconds(len(chunk))
                    audio.setdefault(item_id, chunk)
                case signals.ResponseStarted():
                    self.responses.append(at)
                case signals.SpeechStarted() if at < self.closed_at:
                    self.speech_starts.append(at)
                case signals.CallerText(_, text) if at < self.closed_at:
                    self.transcripts.append(Told(at, "caller", text))
        for at, signal in self._signals(signals.AgentText):
            if signal.item_id in items and at < self.closed_at:
                items[signal.item_id].text_arrived = min(at, items[signal.item_id].text_arrived)
        for item in items.values():
            item.tag = transcribe(Clip(audio[item.id], format))[:1]
        self.items = [item for item in items.values() if item.tag]

    def _from_service(self, at: float, message: Json) -> None:
        match message:
            case {"type": "response.output_item.done", "item": {"call_id": call_id}}:
                self.calls.setdefault(call_id, at)
            case {"toolCall": {"functionCalls": calls}}:
                self.calls = {call["id"]: at for call in calls} | self.calls
            case {"toolCallCancellation": {"ids": ids}}:
                self.withdrawn.update(ids)

    def _from_engine(self, at: float, message: Json) -> None:
        match message:
            case {"item": {"type": "message", "role": role, "content": [{"text": text}]}}:
                self._tell(at, role, text)
            case {"item": {"type": "function_call_output", "call_id": call_id, "output": output}}:
                self.answers.append((at, call_id))
                self.told.append(Told(at, "other", output))
            case {"type": "response.create"}:
                self.requests.append(at)
            case {"type": "conversation.item.truncate", "item_id": item_id, "audio_end_ms": end}:
                self.truncations.append((item_id, end / 1000))
            case {"clientContent": {"turns": turns}}:
                for turn in turns:
                    self._tell(at, turn["role"], turn["parts"][0]["text"])
            case {"toolResponse": {"functionResponses": answers}}:
                self.answers += [(at, answer["id"]) for answer in answers]
                self.told += [Told(at, "other", json.dumps(answer["response"])) for answer in answers]
            case {"type": "input_audio_buffer.clear"} | {"realtimeInput": {"activityStart": _}}:
                self.manual_turns.append((at, inf))
                # Before a session's first response, this may only be the replay of an earlier turn.
                if self.responses and self.responses[0] < at < self.impaired_at:
                    self.speech_starts.append(at)
            case {"realtimeInput": {"activityEnd": _}}:
                self.manual_turns[-1] = self.manual_turns[-1][0], at

    def _tell(self, at: float, role: str, text: str) -> None:
        if not text.startswith(("[note]", "[tool")):
            self.told.append(Told(at, _ROLES[role], text))
            return
        for line in text.split("\n"):  # a whole history may come as one note
            speaker, _, words = line.partition(": ")
            self.told.append(
                Told(at, _RECAP_ROLES[speaker], words) if speaker in _RECAP_ROLES else Told(at, "other", line)
            )


def late_event(session: WireSession, choice: int) -> Json | None:
    """A message that was sent before, and whose ids show that it is old."""
    over = {message["response"]["id"] for _, message in session.sent if message.get("type") == "response.done"}
    old: list[Json] = [
        message
        for _, message in session.sent
        if (message.get("type") in _LATE_EVENTS and message.get("response_id") in (None, *over))
        or message.keys() & {"toolCall", "toolCallCancellation"}
    ]
    return old[-1 - choice % min(len(old), 8)] if old else None
