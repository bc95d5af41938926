"""Paces the agent's audio to the transport."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple, Protocol

from brisvox._call.audio_out.playout import Playout
from brisvox._call.audio_out.utterance import Utterance
from brisvox._types.transport import Transport
from brisvox.audio import AudioFormat, Clip, Converter
from brisvox.net._load import loop_load

FRAME = 0.02
# Where the far end can clear, chunks of this length go this far ahead of playback. Otherwise both are one frame.
_CHUNK = 0.2
_LEAD = 0.3
_CHUNK_WHEN_BUSY = 0.4  # if so much is there. Each chunk costs a message, a mark and its echo
_NEARLY_DRY = 0.1  # with less than this queued at the far end, a short chunk is not worth waiting to fill
_SLACK = 0.03  # how long a chunk that is due may wait for the caller's next frame, which saves waking a task
_LEAD_WHEN_BEHIND = 0.15  # that frame is then late, and waking a task for every chunk would make it later
_MARK_EVERY = 0.1
_CONGESTED_RETRY = 0.05
_LIKELY_DELAY = 0.5  # a mark that is later than this was more likely held up on its way back
_SOUND_CHUNK = 0.08  # also its lead. Speech waits behind what was sent of a sound, so this is short


class Tap(Protocol):
    """Something that follows the audio that goes out."""

    def played(self, audio: bytes, at: float) -> None: ...

    def cleared(self, at: float) -> None: ...


class Progress(NamedTuple):
    """An utterance has started if ``heard`` is None. Otherwise it has ended, with that many seconds heard."""

    utterance: Utterance
    heard: float | None


class _Sound:
    """Audio that is not speech, as it is being sent."""

    def __init__(self, clip: Clip, format: AudioFormat) -> None:
        self._format = clip.format
        self._unsent = memoryview(clip.audio)
        self._converter = Converter(clip.format, format)

    @property
    def seconds_left(self) -> float:
        return self._format.seconds(len(self._unsent))

    def take(self, seconds: float) -> bytes:
        size = self._format.size(seconds)
        audio = self._converter.convert(bytes(self._unsent[:size]))
        self._unsent = self._unsent[size:]
        return audio if self._unsent else audio + self._converter.flush()


class Pump:
    """Plays utterances in order, and a sound while there is no speech to send. Speech stops the sound.

    Audio is converted as it is sent, so what a barge-in drops costs nothing.
    """

    __slots__ = (
        "_capabilities", "_chunk", "_chunk_when_busy", "_converter", "_draining", "_format", "_lead", "_load",
        "_playout", "_sending", "_slack", "_sound", "_sound_chunk", "_sound_sent_until", "_taps", "_transport",
        "_unmarked", "deadline", "send_at", "sound_sent_at", "stocked",
    )  # fmt: skip

    def __init__(self, transport: Transport, playout: Playout, taps: Sequence[Tap]) -> None:
        self.send_at = inf
        """When more audio can go."""
        self.deadline = inf
        """When ``advance`` must next run."""
        self.stocked = False
        """The next chunk is whole, so more audio would not change when it goes."""
        self.sound_sent_at = -inf
        """When the transport last took some of a sound."""
        self._transport = transport
        self._capabilities = transport.capabilities
        self._format = self._capabilities.output_format
        self._playout = playout
        self._taps = taps
        self._load = loop_load()
        can_clear = self._capabilities.clear
        self._chunk = _CHUNK if can_clear else FRAME
        self._chunk_when_busy = _CHUNK_WHEN_BUSY if can_clear else FRAME
        self._lead = _LEAD if can_clear else FRAME
        self._slack = _SLACK if can_clear else 0.0
        self._sending: list[Utterance] = []
        self._draining: list[Utterance] = []  # all sent, not all heard
        self._converter: Converter | None = None
        self._unmarked = 0.0  # seconds sent since the last mark
        self._sound: _Sound | None = None
        self._sound_chunk = _SOUND_CHUNK if can_clear else FRAME
        self._sound_sent_until = -inf

    @property
    def playing(self) -> bool:
        return bool(self._sending or self._draining)

    @property
    def draining(self) -> bool:
        return bool(self._draining)

    @property
    def utterances(self) -> list[Utterance]:
        return [*self._draining, *self._sending]

    @property
    def buffered(self) -> float:
        """Seconds of audio not yet sent."""
        seconds = 0.0
        for utterance in self._sending:
            seconds += utterance.unsent
        return seconds

    @property
    def speech_ends_at(self) -> float:
        """When the speech sent so far will have played, or when it stopped."""
        return min(self._playout.audible_until + self._likely_delay, self._playout.cleared_at)

    @property
    def sound_ends_at(self) -> float:
        """The same for the latest sound, with what is still to be sent of it."""
        return self._sound_sent_until + self._likely_delay + (self._sound.seconds_left if self._sound else 0.0)

    @property
    def _likely_delay(self) -> float:
        return min(self._playout.delay, _LIKELY_DELAY)

    def ahead(self, now: float) -> float:
        """For how long the utterance that is being sent can play without any more from the provider."""
        return max(0.0, self._playout.dry_at - now) + self._sending[0].ready if self._sending else 0.0

    def heard(self, utterance: Utterance, now: float) -> float:
        return max(0.0, min(utterance.sent, self._playout.heard(now) - utterance.position))

    def speech_lasted(self, now: float) -> float:
        """The length, so far, of the latest stretch of speech."""
        return min(now, self._playout.audible_until) - self._playout.audible_since

    def play_sound(self, clip: Clip, now: float) -> None:
        self._sound = _Sound(clip, self._format)
        self._sound_sent_until = max(now, self._playout.dry_at)

    def stop_sound(self) -> None:
        self._sound = None

    def enqueue(self, utterance: Utterance) -> None:
        self._sending.append(utterance)

    def mark_echoed(self, name: str, now: float) -> None:
        self._playout.echoed(name, now)

    def hold(self, held: bool, now: float) -> None:
        self._playout.hold(held, now)

    def advance(self, now: float) -> list[Progress]:
        """Send what is due, and find what has finished playing."""
        progress: list[Progress] = []
        self.stocked = False
        self.send_at = self._send_due(now, progress)
        if self._sound is not None and self.send_at == inf:
            self.send_at = self._send_sound(self._sound, now)
        self.deadline = self.send_at + self._slack
        if self._load.behind:
            self.deadline = max(self.deadline, self._playout.dry_at - _LEAD_WHEN_BEHIND)
        while self._draining:
            utterance = self._draining[0]
            over_at = self._playout.over_at(utterance.position + utterance.sent - 1e-6)
            if now < over_at:
                self.deadline = min(self.deadline, over_at)
                break
            progress.append(Progress(self._draining.pop(0), utterance.sent))
        return progress

    def cut(self, now: float) -> list[Progress]:
        """Stop at once, and end every utterance with what was heard of it."""
        utterances = self.utterances
        position = self._playout.sent
        if self._capabilities.clear and (utterances or self._playout.unconfirmed):
            position = self._playout.heard(now)
            self._transport.clear()
            self._playout.clear(now)
            for tap in self._taps:
                tap.cleared(now)
        self._sending.clear()
        self._draining.clear()
        self._converter = self._sound = None
        self._unmarked = 0.0
        self.stocked = False
        self.send_at = self.deadline = inf
        return [Progress(each, max(0.0, min(each.sent, position - each.position))) for each in utterances]

    def cut_one(self, utterance: Utterance, now: float) -> list[Progress]:
        """Stop the utterance that is playing, and keep those behind it. If one has begun to be sent, it is too late."""
        others = [each for each in self.utterances if each is not utterance]
        if any(each.started_at is not None for each in others):
            return []
        self._sending = [each for each in self._sending if each is utterance]
        progress = self.cut(now)
        self._sending.extend(others)
        return progress

    def _send_due(self, now: float, progress: list[Progress]) -> float:
        """Returns when more will be due, unless that depends on audio still to come."""
        while self._sending:
            utterance = self._sending[0]
            ready = utterance.ready
            growing = utterance.open and not utterance.held
            if ready < FRAME if growing else utterance.held and not ready:
                return inf
            stalled = utterance.started_at is not None and self._playout.audible_until + _NEARLY_DRY < now
            if stalled and ready < FRAME and not (utterance.open or utterance.held or utterance.whole):
                self._converter = None  # what is left of it would be only a click
                self._draining.append(self._sending.pop(0))
                continue
            if ready:
                self._sound = None
            lead = min(self._lead, _NEARLY_DRY) if growing and ready < self._chunk else self._lead
            if ready and (due := self._playout.dry_at - lead) > now:
                self.stocked = ready >= self._chunk
                return due
            if self._transport.congested:
                return now + _CONGESTED_RETRY
            if utterance.started_at is None:
                progress.append(Progress(utterance, None))
            self._send_chunk(utterance, now)
        return inf

    def _send_chunk(self, utterance: Utterance, now: float) -> None:
        if self._converter is None or self._converter.source != utterance.format:
            self._converter = Converter(utterance.format, self._format)
        chunk = self._chunk_when_busy if self._load.busy else self._chunk
        audio = self._converter.convert(utterance.take_audio(chunk))
        is_last = not (utterance.open or utterance.unsent or utterance.held)
        if is_last:
            audio += self._converter.flush()
            self._draining.append(self._sending.pop(0))
        seconds = self._format.seconds(len(audio))
        position = self._playout.sent
        at = self._playout.add(seconds, now)
        if utterance.started_at is None:
            utterance.start(position, at + self._playout.delay)
        utterance.add_sent(seconds)
        mark = self._mark_after(seconds, is_last)
        if audio or mark:
            self._transport.send_audio(audio, mark)
        for tap in self._taps if audio else ():
            tap.played(audio, at)

    def _send_sound(self, sound: _Sound, now: float) -> float:
        while sound.seconds_left:
            if (due := self._playout.dry_at - self._sound_chunk) > now:
                return due
            if self._transport.congested:
                return now + _CONGESTED_RETRY
            if audio := sound.take(self._sound_chunk):
                at = self._playout.add_sound(self._format.seconds(len(audio)), now)
                self._sound_sent_until = self._playout.dry_at
                self.sound_sent_at = now
                self._transport.send_sound(audio)
                for tap in self._taps:
                    tap.played(audio, at)
        self._sound = None
        return inf

    def _mark_after(self, seconds: float, is_last: bool) -> str | None:
        self._unmarked += seconds
        if not (self._capabilities.marks and self._unmarked and (is_last or self._unmarked >= _MARK_EVERY - 0.01)):
            return None
        self._unmarked = 0.0
        return self._playout.mark()
