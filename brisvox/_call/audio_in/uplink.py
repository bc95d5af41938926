"""The caller's audio on its way to the provider. Every line of ``audio`` runs fifty times a second on every call."""

from collections.abc import Callable
from math import inf

from brisvox._call.audio_in.levels import LevelTracker
from brisvox._call.audio_in.pauses import has_sound, renewed_sound, shorten_pauses
from brisvox._call.audio_in.replay import ReplayBuffer
from brisvox._call.shared.reporter import Reporter
from brisvox._types.commands import CommitTurn, PauseTurn, ResumeTurn, StartTurn
from brisvox._types.listening import MAX_LOOKBACK, EchoFilter, TurnDetector
from brisvox._types.options import CallOptions
from brisvox._types.provider import Session
from brisvox.audio import AudioFormat, Converter, level_meter
from brisvox.net._load import loop_load

PRE_ROLL = 0.3
"""The audio from just before speech that goes with it, so that a soft first sound is not lost."""
_BATCH = 0.1
_QUIET_BATCH = 0.3  # of a line that has carried only its own noise for a while
_EXTRA_WHEN_BEHIND = 0.15  # for either, since a single read may then bring enough for a batch
_MAX_MESSAGE = 0.7
_CHECK_EVERY = 4.0
_MIN_TURN = 0.12  # services refuse to commit less than 100 ms
_JUST_NOW = 0.15  # no VAD ends a turn this soon after its last sound
_LATE_REPORT = 2.0  # how far back the end of a turn is looked for
_KEEP_QUIET = 1.0  # of each pause, the replay buffer keeps enough for a VAD to end a turn


class Uplink:
    """Without a detector all audio is sent. With one, only turns are, each between StartTurn and CommitTurn."""

    __slots__ = (
        "_batch_size", "_batches", "_bytes_per_second", "_converter", "_detector", "_echo", "_extra_size", "_format",
        "_full_size", "_held", "_level_of", "_levels", "_load", "_max_held", "_max_message", "_quiet_batch_size",
        "_quiet_from", "_quiet_to", "_replay", "_reporter", "_session", "_spares_vad", "_turn_from", "_wake_by",
        "deadline",
    )  # fmt: skip

    def __init__(
        self,
        format: AudioFormat,
        levels: LevelTracker,
        replay: ReplayBuffer,
        echo: EchoFilter | None,
        reporter: Reporter,
        options: CallOptions,
        wake_by: Callable[[float], None],
    ) -> None:
        self.deadline = inf
        """When ``advance`` next has something to do."""
        self._format = format
        self._bytes_per_second = format.bytes_per_second
        self._levels = levels
        self._replay = replay
        self._echo = echo
        self._reporter = reporter
        self._wake_by = wake_by
        self._level_of = level_meter(format)
        self._load = loop_load()
        self._batches = options.batch_audio
        self._batch_size = 0
        self._quiet_batch_size = 0
        self._extra_size = 0
        self._full_size = 0  # of the batch that is being filled
        self._spares_vad = True
        self._quiet_from = self._quiet_to = -1.0  # while a quiet batch is being filled, the levels that can join it
        self._max_held = format.size(options.max_held_audio)
        self._max_message = format.size(_MAX_MESSAGE)
        self._session: Session | None = None
        self._held = bytearray()  # for that session: a batch, or what its congestion has kept back
        self._converter: Converter | None = None
        self._detector: TurnDetector | None = None
        self._turn_from: int | None = None  # the replay buffer's position at the start of the detector's open turn

    def audio(self, audio: bytes, now: float, muted: bool = False, filler: bool = False) -> None:
        """Take whole samples. If the caller is ``muted``, silence goes in their place."""
        if muted or (self._echo is not None and self._echo.is_echo(audio, now)):
            self._count("caller_audio_muted_ms", len(audio))
            audio = self._format.silence(len(audio))
            filler = True
        level = self._level_of(audio)
        if self._quiet_from <= level < self._quiet_to and len(self._held) + len(audio) < self._full_size:
            self._held += audio
            self._replay.skip(audio)
            return
        self._quiet_to = -1.0
        may_wait = self._levels.update(level, len(audio) / self._bytes_per_second, now, filler)
        if self._detector is not None:
            self._detect(self._detector, audio)
        else:
            self._stream(audio, now, may_wait)
        if self._held:
            if self.deadline == inf:
                self._wake_by(now + _CHECK_EVERY)
            self.deadline = now + _CHECK_EVERY

    def advance(self, now: float) -> None:
        """The next frame normally sends what is held. This does so if the caller's audio has stopped coming."""
        if now >= self.deadline:
            self._flush()
            self.deadline = now + _CHECK_EVERY if self._held else inf

    def attach(self, session: Session, format: AudioFormat) -> None:
        """Send to a new session from now on. Follow this with ``stream_all`` or ``send_turns``."""
        self._session = session
        self._converter = None if format == self._format else Converter(self._format, format)

    def detach(self) -> None:
        self._session = None
        self._held.clear()
        self._quiet_to = -1.0

    def stream_all(self, batch: float = _BATCH, *, spare_vad: bool = True) -> None:
        """Let the provider find the turns. It is sent the replay buffer, and then all audio, perhaps in batches.

        The turns in the buffer go as one. Otherwise it would begin to answer the first, and nothing would tell where in
        the buffer the second began. With ``spare_vad``, audio on which a VAD may be about to decide waits for no batch.
        """
        self._detector = None
        self._turn_from = None
        self._spares_vad = spare_vad
        self._batch_size = self._format.size(batch) if self._batches else 0
        may_be_longer = self._batches and spare_vad
        self._quiet_batch_size = self._format.size(_QUIET_BATCH) if may_be_longer else self._batch_size
        self._extra_size = self._format.size(_EXTRA_WHEN_BEHIND) if may_be_longer else 0
        self._held[:] = shorten_pauses(self._replay.audio, self._format, self._levels.threshold)
        self._flush()

    @property
    def replays_sound(self) -> bool:
        return has_sound(self._replay.audio, self._format, self._levels.threshold)

    def end_of_turn(self, now: float, lasted: float) -> int:
        """Where in the replay buffer a turn ends whose end is reported now. The next may have begun meanwhile."""
        if self._detector is not None or now > self._levels.loud_at + _JUST_NOW:
            return self._replay.end
        size = renewed_sound(self._replay.latest(_LATE_REPORT), self._format, self._levels.threshold)
        is_this_turn = _JUST_NOW < lasted < self._format.seconds(size)  # and what still sounds is noise
        return self._replay.end - (0 if is_this_turn else size)

    def send_turns(self, detector: TurnDetector) -> bytes:
        """Let ``detector`` find the turns. Returns the audio that it has yet to hear, to be given to ``detect``.

        If it was finding them already, the turns in the replay buffer are sent again, as one.
        """
        if self._detector is None:
            self._detector = detector
            self._quiet_to = -1.0
            self._replay.look_back(PRE_ROLL + MAX_LOOKBACK)
            return self._replay.take_all()
        self._held[:] = self._replay.audio
        in_turn = self._turn_from is not None
        if self._session is not None and (self._held or in_turn):
            self._session.send(StartTurn())
            if not in_turn:
                self._commit()
        self._flush()
        return b""

    def detect(self, audio: bytes) -> bytes:
        """Give the detector the first piece of ``audio``, which came before it took over. Returns the rest."""
        size = self._format.size(_BATCH)
        if self._detector is not None:
            self._detect(self._detector, audio[:size])
        return audio[size:]

    def insert_pause(self, seconds: float) -> None:
        """Send silence that takes no real time. A provider's VAD ends its turn, and no audio is lost."""
        silence = self._format.silence(self._format.size(seconds))
        self._replay.keep(silence)
        self._held += silence
        self._flush()

    def start_turn(self, ago: float) -> None:
        self._turn_from = self._replay.end
        if self._session is not None:
            self._session.send(StartTurn())
        self._add_to_turn(self._replay.take_pre_roll(ago + PRE_ROLL))

    def pause_turn(self, paused: bool) -> None:
        if self._session is not None and self._turn_from is not None:
            self._flush(force=paused)
            self._session.send(PauseTurn() if paused else ResumeTurn())

    def commit_turn(self) -> None:
        if self._turn_from is None:
            return
        shortfall = self._format.size(_MIN_TURN) - (self._replay.end - self._turn_from)
        self._turn_from = None
        self._add_to_turn(self._format.silence(max(0, shortfall)))
        self._commit()

    def _stream(self, audio: bytes, now: float, may_wait: bool) -> None:
        quiet = now - self._levels.loud_at >= _KEEP_QUIET
        if quiet:
            self._replay.skip(audio)
        elif dropped := self._replay.keep(self._replay.take_pre_roll(PRE_ROLL) + audio):
            self._count_dropped(dropped)
        if (session := self._session) is None:
            return
        batching = (may_wait or not self._spares_vad) and self._load.busy
        if not (batching or self._held or self._converter or len(audio) > self._max_message or session.congested):
            session.send_audio(audio)
            return
        self._held += audio
        self._full_size = self._quiet_batch_size if quiet else self._batch_size
        if self._load.behind:
            self._full_size += self._extra_size
        if not batching or len(self._held) >= self._full_size:
            self._flush()
        elif quiet:
            self._quiet_from, self._quiet_to = self._levels.noise_range()

    def _detect(self, detector: TurnDetector, audio: bytes) -> None:
        if self._turn_from is None:
            self._replay.skip(audio)
        else:
            self._add_to_turn(audio)
        detector.feed(audio)

    def _add_to_turn(self, audio: bytes) -> None:
        self._count_dropped(self._replay.keep(audio))
        if self._session is not None:
            self._held += audio
            self._flush()

    def _count_dropped(self, size: int) -> None:
        """Audio that leaves the replay buffer is lost only if no session has had it."""
        if size and self._session is None:
            self._count("caller_audio_dropped_ms", size)

    def _commit(self) -> None:
        """A commit never overtakes its audio, so this sends what is held even to a congested session."""
        if self._session is not None:
            self._flush(force=True)
            if self._converter is not None and (tail := self._converter.flush()):
                self._session.send_audio(tail)
            self._session.send(CommitTurn())

    def _flush(self, *, force: bool = False) -> None:
        session = self._session
        held = self._held
        most = self._max_message
        self._quiet_to = -1.0
        while held and session is not None and (force or not session.congested):
            audio = bytes(held if len(held) <= most else held[:most])
            del held[:most]
            if self._converter is None or (audio := self._converter.convert(audio)):
                session.send_audio(audio)
        if (excess := len(held) - self._max_held) > 0:
            del held[:excess]
            self._count("caller_audio_dropped_ms", excess)

    def _count(self, counter: str, size: int) -> None:
        self._reporter.count(counter, round(self._format.seconds(size) * 1000))
