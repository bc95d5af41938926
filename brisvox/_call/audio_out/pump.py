"""Paces the agent's audio to the transport."""

from collections import deque
from collections.abc import Sequence
from math import inf
from typing import NoReturn, Protocol

from brisvox._alarm import Alarm
from brisvox._call.audio_out.playout import Playout
from brisvox._call.audio_out.utterance import Utterance
from brisvox._types.transport import Transport
from brisvox.audio import Converter

FRAME = 0.02
_CHUNK, _LEAD = 0.2, 0.3  # where the far end can clear; otherwise one frame, one frame ahead
_NEARLY_DRY = 0.1  # with less than this queued at the far end, a short chunk is not worth waiting to fill
_SLACK = 0.03
_MARK_EVERY = 0.1
_CONGESTED_RETRY = 0.05


class PumpListener(Protocol):
    def started(self, utterance: Utterance, now: float) -> None: ...

    def finished(self, utterance: Utterance) -> None:
        """``utterance.heard`` is set."""


class Tap(Protocol):
    """Something that follows the audio that goes out."""

    def played(self, audio: bytes, at: float) -> None: ...

    def cleared(self, at: float) -> None: ...


class Pump:
    """Plays utterances in order. Audio is converted as it is sent, so what a barge-in drops costs nothing."""

    def __init__(self, transport: Transport, listener: PumpListener, taps: Sequence[Tap]) -> None:
        self._transport, self._listener, self._taps = transport, listener, taps
        self._format = transport.capabilities.output_format
        self._chunk, self._lead = (_CHUNK, _LEAD) if transport.capabilities.clear else (FRAME, FRAME)
        self._slack = _SLACK if transport.capabilities.clear else 0.0
        self.due = inf
        """When more audio should go. A nudge soon after this, as at the caller's next frame, saves waking the task."""
        self._sending = deque[Utterance]()
        self._draining = deque[Utterance]()  # all sent, not all heard
        self._converter: Converter | None = None
        self._unmarked = 0.0
        self._playout = Playout()
        self._alarm = Alarm()

    @property
    def playing(self) -> bool:
        return bool(self._sending or self._draining)

    @property
    def line_delay(self) -> float:
        return self._playout.delay

    @property
    def utterances(self) -> list[Utterance]:
        return [*self._draining, *self._sending]

    @property
    def buffered(self) -> float:
        """Seconds of audio not yet sent."""
        return sum(utterance.format.seconds(len(utterance.unsent)) for utterance in self._sending)

    async def run(self) -> NoReturn:
        await self._alarm.run(self._advance)

    def enqueue(self, utterance: Utterance) -> None:
        self._sending.append(utterance)

    def nudge(self, now: float) -> None:
        """An utterance got audio or was closed, or ``due`` has come."""
        self._alarm.move_to(self._advance(now))

    def echoed(self, mark: str, now: float) -> None:
        self._playout.echoed(mark, now)
        if self._draining:
            self.nudge(now)

    def cut(self, now: float) -> None:
        """Stop at once, and finish every utterance with what was heard of it."""
        playout, utterances = self._playout, self.utterances
        position = playout.sent
        if self._transport.capabilities.clear and (utterances or playout.unconfirmed):
            position = playout.heard(now)
            self._transport.clear()
            playout.clear()
            for tap in self._taps:
                tap.cleared(now)
        self._sending.clear()
        self._draining.clear()
        self._converter, self._unmarked = None, 0.0
        for utterance in utterances:
            self._finish(utterance, max(0.0, min(utterance.sent, position - utterance.start)))

    def _advance(self, now: float) -> float:
        self.due = self._send_due(now)
        due = self.due + self._slack
        while self._draining:
            utterance = self._draining[0]
            if now < (over_at := self._playout.over_at(utterance.start + utterance.sent - 1e-6)):
                return min(due, over_at)
            self._finish(self._draining.popleft(), utterance.sent)
        return due

    def _send_due(self, now: float) -> float:
        """Send what is due. Returns when more will be, unless that depends on audio still to come."""
        while self._sending:
            utterance, dry_at = self._sending[0], self._playout.dry_at
            ready = utterance.format.seconds(len(utterance.unsent))
            if utterance.open and ready < FRAME:
                return inf
            lead = min(self._lead, _NEARLY_DRY) if utterance.open and ready < self._chunk else self._lead
            if ready and dry_at - lead > now:
                return dry_at - lead
            if self._transport.congested:
                return now + _CONGESTED_RETRY
            self._send_chunk(utterance, now)
        return inf

    def _send_chunk(self, utterance: Utterance, now: float) -> None:
        playout, source, unsent = self._playout, utterance.format, utterance.unsent
        if self._converter is None or self._converter.source != source:
            self._converter = Converter(source, self._format)
        size = source.size(self._chunk)
        audio = self._converter.convert(bytes(unsent[:size]))
        del unsent[:size]
        if last := not (unsent or utterance.open):
            audio += self._converter.flush()
            self._draining.append(self._sending.popleft())
        if first := utterance.started_at is None:
            utterance.start = playout.sent
        seconds = self._format.seconds(len(audio))
        at = playout.add(seconds, now)
        utterance.sent += seconds
        self._unmarked += seconds
        mark = None
        if self._transport.capabilities.marks and self._unmarked and (last or self._unmarked >= _MARK_EVERY - 0.01):
            mark, self._unmarked = playout.mark(), 0.0
        if audio or mark:
            self._transport.send_audio(audio, mark)
        for tap in self._taps if audio else ():
            tap.played(audio, at)
        if first:
            utterance.started_at = at + playout.delay
            self._listener.started(utterance, now)

    def _finish(self, utterance: Utterance, heard: float) -> None:
        utterance.heard, utterance.open = min(heard, utterance.generated), False
        self._listener.finished(utterance)
        utterance.unsent.clear()
