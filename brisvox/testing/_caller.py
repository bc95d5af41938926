"""A caller for tests: a transport whose far end is simulated."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller

import trio

from brisvox._types.caller import CallerInfo
from brisvox._types.transport import Transport, TransportCapabilities, TransportListener
from brisvox.audio import MULAW, AudioFormat, Clip
from brisvox.audio._convert import convert_clip
from brisvox.errors import ConfigError, TransportError
from brisvox.testing._microphone import Echo, Microphone
from brisvox.testing._playout import Chunk, Playout, Stretch, excerpt
from brisvox.testing._speech import cut, speak
from brisvox.testing._timers import Changes, Timers, inline_threads_on_mock_clock

PATIENCE = 60.0


class ScriptedCaller(Transport):
    """Sends a frame of audio every ``frame`` seconds, and plays the agent's through a buffer like Twilio's.

    ``noise`` is the RMS of the line's hiss, from 0 to 1. Silence of ``pause`` seconds ends a stretch of agent speech.
    The attributes below are faults, which may be changed at any time. Recorded times are Trio's.
    """

    congested: bool = False
    mark_delay: float = 0.0
    lose_marks: bool = False
    refuse_transfer: bool = False
    chunk_sizes: Sequence[int] = ()
    """Cut each frame into pieces of these many bytes."""

    def __init__(
        self,
        format: AudioFormat = MULAW,
        *,
        playout_delay: float = 0.0,
        marks: bool = True,
        clear: bool = True,
        transfer: bool = True,
        echo: Echo | None = None,
        noise: float = 0.0,
        number: str = "+15550100",
        frame: float = 0.02,
        pause: float = 0.3,
    ) -> None:
        if format.size(frame) <= 0 or pause <= 0:
            raise ConfigError("a ScriptedCaller's frame and pause must be above 0 seconds")
        capabilities = TransportCapabilities(
            input_format=format, output_format=format, clear=clear, marks=marks, keypad=True, transfer=transfer
        )
        super().__init__(capabilities, CallerInfo(transport="scripted", number=number))
        inline_threads_on_mock_clock()
        self.format = format
        self.clears: list[float] = []
        self.refusals: list[str] = []
        self.transferred_to: str | None = None
        self.closed = False
        """The engine has closed the line."""
        self.started_at: float | None = None
        self.ended_at: float | None = None
        self._playout = Playout(format, playout_delay, pause)
        self.microphone = Microphone(self._playout, echo, noise)
        self._line = _Line(format.seconds(format.size(frame)))
        self._marks: deque[tuple[float, str]] = deque()
        self._changes = Changes()
        self._stretches_heard = 0

    # What a test does

    def start_saying(self, speech: str | Clip, seconds: float | None = None) -> None:
        """Like ``say``, without waiting."""
        clip = speak(speech, self.format, seconds) if isinstance(speech, str) else convert_clip(speech, self.format)
        self.microphone.waiting += clip.audio

    async def say(self, speech: str | Clip, seconds: float | None = None) -> None:
        """Speak a text, stretched to ``seconds``, or a clip. Returns when it has been sent or the call is over."""
        self.start_saying(speech, seconds)
        within = self.format.seconds(len(self.microphone.waiting)) + PATIENCE
        if not await self._changes.until(lambda: not self.microphone.waiting or self._over, within):
            raise AssertionError("nothing is listening to the caller: speak inside `async with open_call(...)`")

    async def wait_for_speech(self, within: float = PATIENCE) -> None:
        """Return once the stretch that ``hear`` would return next has begun to play."""
        index = self._stretches_heard
        stretches = self._playout.stretches
        while True:
            await self._changes.until(lambda: index < len(stretches) or self._over, within)
            if index >= len(stretches):
                why = "before the call ended" if self._over else f"in {within:g} s"
                raise AssertionError(f"the agent said nothing {why}; earlier, the caller heard {self.heard}")
            await trio.sleep_until(stretches[index].start)
            if index < len(stretches):  # else it was cleared before it began
                return

    async def hear(self, within: float = PATIENCE) -> str:
        """The words of the next stretch of agent speech, once it is over. It must begin ``within`` seconds."""
        await self.wait_for_speech(within)
        index = self._stretches_heard
        while not self._over and (end := self._playout.over_at(index)) > trio.current_time():
            with trio.move_on_at(end):
                await self._changes.next()
        if index >= len(self._playout.stretches):  # cleared at the instant it began
            return await self.hear(within)
        self._stretches_heard += 1
        return self._playout.stretches[index].words

    async def wait_closed(self, within: float = PATIENCE) -> None:
        if not await self._changes.until(lambda: self.closed, within):
            raise AssertionError(f"the line was still open after {within:g} s; the caller heard {self.heard}")

    def press(self, digits: str) -> None:
        if set(digits) - set("0123456789*#ABCD"):
            raise ConfigError("a keypad has only 0 to 9, *, # and A to D")
        for digit in digits:
            self._line.send(methodcaller("digit", digit))

    def type(self, text: str) -> None:
        self._line.send(methodcaller("text", text))

    def stall(self, seconds: float) -> None:
        """Nothing from the caller arrives for ``seconds``, and then all of it at once."""
        self._line.stall(seconds)

    def hang_up(self) -> None:
        self._line.send(lambda _: self._end())

    def drop(self) -> None:
        """The line fails."""
        self._line.send(_fail)

    # What happened

    @property
    def stretches(self) -> list[Stretch]:
        """The agent's speech, as far as it has played."""
        return [stretch.until(self._now) for stretch in self._playout.stretches if stretch.start < self._now]

    @property
    def heard(self) -> list[str]:
        return [stretch.words for stretch in self.stretches]

    @property
    def played(self) -> Clip:
        """The stretches, joined."""
        return Clip(b"".join(stretch.audio for stretch in self.stretches), self.format)

    @property
    def gaps(self) -> list[float]:
        """The length of each silence inside a stretch."""
        return [gap for stretch in self._playout.stretches for gap in stretch.gaps]

    @property
    def chunks(self) -> list[Chunk]:
        """Every piece of audio that arrived, played or not."""
        return self._playout.chunks

    @property
    def spoken(self) -> list[Stretch]:
        """The caller's own speech."""
        return self.microphone.spoken

    def recording(self) -> tuple[Clip, Clip]:
        """The caller's side and the agent's, of equal length, from the start of the call."""
        start = self._now if self.started_at is None else self.started_at
        side = partial(excerpt, format=self.format, start=start, seconds=self._now - start)
        return side(self.spoken), side(self._playout.stretches)

    def forget(self) -> None:
        """Drop the records so far, to keep a long call small. Speech that ``hear`` has yet to return stays."""
        del self._playout.stretches[: self._stretches_heard], self.spoken[:-1], self.chunks[:], self.clears[:]
        self._stretches_heard = 0

    @property
    def _now(self) -> float:
        return trio.current_time() if self.ended_at is None else self.ended_at

    @property
    def _over(self) -> bool:
        return self.ended_at is not None

    # What the engine does

    async def run(self, listener: TransportListener) -> None:
        inline_threads_on_mock_clock()
        self.started_at = trio.current_time()
        self._next_frame(self.started_at, 0)
        try:
            await self._line.run(listener)
        except TransportError:
            self._end()
            raise

    def send_audio(self, audio: bytes, mark: str | None = None) -> None:
        if self._over:
            return
        if len(audio) % self.format.width:
            self.refusals.append("audio with half a sample")
            return
        if audio:
            self._playout.add(audio, trio.current_time())
            self._changes.announce()
        if mark is not None and self.capabilities.marks:
            due = max(self._playout.end, trio.current_time())
            self._marks.append((due, mark))
            self._line.timers.at(due, partial(self._echo_marks, due))

    def clear(self) -> None:
        if not self.capabilities.clear:
            self.refusals.append("a clear, which this line does not support")
        elif not self._over:
            self.clears.append(trio.current_time())
            self._playout.clear(trio.current_time())
            self._echo_marks(float("inf"))
            self._changes.announce()

    async def transfer(self, number: str) -> None:
        await trio.lowlevel.checkpoint()
        if self.refuse_transfer or self._over or not self.capabilities.transfer:
            raise TransportError("the carrier refused the transfer")
        self.transferred_to = number

    async def aclose(self) -> None:
        self.closed = True
        self._end()

    def _end(self) -> None:
        if not self._over:
            self.ended_at = trio.current_time()
            self._playout.clear(self.ended_at)
        self._line.scope.cancel()
        self._changes.announce()

    def _next_frame(self, origin: float, number: int) -> None:
        """A frame is sent when its last sample has been spoken."""
        seconds = self._line.frame

        def send() -> None:
            speaking = bool(self.microphone.waiting)
            audio = self.microphone.frame(origin + number * seconds, seconds)
            for piece in cut(audio, self.chunk_sizes) if self.chunk_sizes else (audio,):
                self._line.deliver(methodcaller("audio", piece))
            if speaking and not self.microphone.waiting:
                self._changes.announce()
            self._next_frame(origin, number + 1)

        self._line.timers.at(origin + (number + 1) * seconds, send)

    def _echo_marks(self, due: float) -> None:
        while self._marks and self._marks[0][0] <= due:
            name = self._marks.popleft()[1]
            if not self.lose_marks:
                self._line.timers.after(self.mark_delay, partial(self._line.deliver, methodcaller("mark", name)))


def _fail(_: TransportListener) -> None:
    raise TransportError("the caller's line dropped")


_Delivery = Callable[[TransportListener], None]


class _Line:
    """Carries what the caller sends to the engine, in order."""

    def __init__(self, frame: float) -> None:
        self.frame = frame
        self.timers = Timers()
        self.scope = trio.CancelScope()
        self._held: deque[_Delivery] = deque()
        self._stalls = 0

    async def run(self, listener: TransportListener) -> None:
        self._listener = listener
        with self.scope:
            await self.timers.run()

    def send(self, delivery: _Delivery) -> None:
        self.timers.after(0, partial(self.deliver, delivery))

    def deliver(self, delivery: _Delivery) -> None:
        """Only for timers, because nothing else may call the listener."""
        self._held.append(delivery)
        self._release()

    def stall(self, seconds: float) -> None:
        self._stalls += 1
        self.timers.after(seconds, partial(self._release, stalls_over=1))

    def _release(self, stalls_over: int = 0) -> None:
        self._stalls -= stalls_over
        while self._held and not self._stalls and not self.scope.cancel_called:
            self._held.popleft()(self._listener)
