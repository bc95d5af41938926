"""The caller's audio on its way to the provider. Every line of ``audio`` runs fifty times a second on every call."""

from collections.abc import Callable
from math import inf

from brisvox._call.audio_in.levels import Line
from brisvox._call.audio_in.replay import Tape
from brisvox._call.shared.current_session import Serving
from brisvox._call.shared.reporter import Reporter
from brisvox._types.commands import CommitTurn, StartTurn
from brisvox._types.listening import MAX_LOOKBACK, EchoFilter, TurnDetector
from brisvox._types.options import CallOptions
from brisvox.audio import AudioFormat, Converter, level_meter
from brisvox.net._load import loop_load

PRE_ROLL = 0.3
_BATCH = 0.1
_CHECK_EVERY = 4.0
_MIN_TURN = 0.12  # services refuse to commit less than 100 ms
_KEEP_QUIET = 1.0  # of each pause, the tape keeps enough for a VAD to end a turn


class Uplink:
    """With server VAD everything is sent. With a ``detector``, only turns are, between their two commands."""

    def __init__(
        self,
        format: AudioFormat,
        serving: Serving,
        reporter: Reporter,
        options: CallOptions,
        echo: EchoFilter | None,
        wake_by: Callable[[float], None],
    ) -> None:
        self.muted = False
        self.line = Line()
        self.tape = Tape(format, options.max_held_audio, PRE_ROLL)
        self.format = format
        self._serving, self._reporter, self._echo, self._wake_by = serving, reporter, echo, wake_by
        self._level, self._load = level_meter(format), loop_load()
        self._batch = format.size(_BATCH) if options.batch_audio else 0
        self._max_held = format.size(options.max_held_audio)
        self._max_message = format.size(0.5)
        self._held = bytearray()  # for the serving session: a batch, or what a stall has kept back
        self._converter: Converter | None = None
        self._detector: TurnDetector | None = None
        self._turn_from: int | None = None  # the tape's position at the start of the open turn
        self._check_at = inf

    def audio(self, audio: bytes, now: float) -> None:
        """Take whole samples."""
        if self.muted or (self._echo is not None and self._echo.is_echo(audio, now)):
            self._count("caller_audio_muted_ms", len(audio))
            audio = self.format.silence(len(audio))
        steady = self.line.hear(self._level(audio), len(audio) / self.format.bytes_per_second, now)
        if self._detector is not None:
            self._listen(self._detector, audio)
        elif self._serving.session is None:
            self._keep(self.tape.take_pre_roll(PRE_ROLL) + audio)
        else:
            if now - self.line.loud_at < _KEEP_QUIET:
                self.tape.keep(self.tape.take_pre_roll(PRE_ROLL) + audio)
            else:
                self.tape.skip(audio)
            self._held += audio
            if not (steady and self._load.busy and len(self._held) < self._batch):
                self._flush()
        if self._held and self._check_at == inf:
            self._check_at = now + _CHECK_EVERY
            self._wake_by(self._check_at)

    def advance(self, now: float) -> float:
        """The next frame normally sends what is held. This does so if the caller's audio has stopped coming."""
        if now >= self._check_at:
            self._flush()
            self._check_at = now + _CHECK_EVERY if self._held else inf
        return self._check_at

    def start_turn(self, ago: float) -> None:
        self._turn_from = self.tape.end
        self._serving.send(StartTurn())
        self._add_to_turn(self.tape.take_pre_roll(ago + PRE_ROLL))

    def commit_turn(self) -> None:
        length, self._turn_from = self.tape.end - (self._turn_from or 0), None
        self._add_to_turn(self.format.silence(max(0, self.format.size(_MIN_TURN) - length)))
        self._commit()

    def use(self, detector: TurnDetector | None) -> None:
        """Choose who finds the turns. A detector that takes over listens to the tape first."""
        previous, self._detector = self._detector, detector
        if detector is None:
            self._turn_from = None
        elif previous is None:
            audio = self.tape.audio
            self.tape.forget(self.tape.end)
            self.tape.look_back(PRE_ROLL + MAX_LOOKBACK)
            step = self.format.size(_BATCH)
            for offset in range(0, len(audio), step):
                self._listen(detector, audio[offset : offset + step])

    def session_lost(self) -> None:
        self._held.clear()

    def replay(self) -> None:
        """Give a new session all that the history lacks. Turns that were never answered become one."""
        wanted = self._serving.config.input_format
        self._converter = None if wanted == self.format else Converter(self.format, wanted)
        self._held[:] = self.tape.audio
        in_turn = self._turn_from is not None
        if self._detector is not None and (self._held or in_turn):
            self._serving.send(StartTurn())
            if not in_turn:
                self._commit()
        self._flush()

    def _listen(self, detector: TurnDetector, audio: bytes) -> None:
        if self._turn_from is None:
            self.tape.skip(audio)
        else:
            self._add_to_turn(audio)
        detector.feed(audio)

    def _add_to_turn(self, audio: bytes) -> None:
        self._keep(audio)
        if self._serving.session is not None:
            self._held += audio
            self._flush()

    def _keep(self, audio: bytes) -> None:
        if (dropped := self.tape.keep(audio)) and self._serving.session is None:
            self._count("caller_audio_dropped_ms", dropped)

    def _commit(self) -> None:
        """A commit never overtakes its audio, so this sends what is held even to a congested session."""
        if (session := self._serving.session) is not None:
            self._flush(force=True)
            if self._converter is not None and (tail := self._converter.flush()):
                session.send_audio(tail)
            session.send(CommitTurn())

    def _flush(self, *, force: bool = False) -> None:
        session, held, most = self._serving.session, self._held, self._max_message
        while held and session is not None and (force or not session.congested):
            audio = bytes(held if len(held) <= most else held[:most])
            del held[:most]
            if self._converter is None or (audio := self._converter.convert(audio)):
                session.send_audio(audio)
        if (excess := len(held) - self._max_held) > 0:
            del held[:excess]
            self._count("caller_audio_dropped_ms", excess)

    def _count(self, counter: str, size: int) -> None:
        self._reporter.count(counter, round(self.format.seconds(size) * 1000))
