"""A stereo WAV of the call, written as it goes: the caller on the left, the agent as played on the right."""

import logging
import os
import stat
import struct
import threading
import wave
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from math import inf

import trio

from brisvox._call.audio_out.playout import Playout
from brisvox._call.disk import END_WAIT, TOO_SLOW, DiskThreads, explain
from brisvox._call.shared.reporter import Reporter
from brisvox._types.transport import TransportCapabilities
from brisvox.audio import AudioFormat, Converter, pcm16

_INTERVAL = 1.0
_BEHIND = 1.0  # the file ends this long ago, so that the caller's late audio still finds its place
_DISK_TIMEOUT = 10.0
_threads = DiskThreads()


class _Track:
    """One side's audio that is not on disk yet, from ``start`` in Trio's time."""

    def __init__(self, format: AudioFormat, rate: int, start: float) -> None:
        self._format = format
        self._start = start
        self._audio = bytearray()
        self._converter = Converter(format, pcm16(rate))
        self._converted = bytearray()

    def add(self, audio: bytes, at: float, *, slack: float) -> None:
        """Append, after silence if ``at`` is more than ``slack`` past the end."""
        if (gap := at - self._start - self._format.seconds(len(self._audio))) > slack:
            self._audio += self._format.silence(self._format.size(gap))
        self._audio += audio

    def take(self, until: float) -> bytes:
        size = max(0, self._format.size(until - self._start))
        audio = bytes(self._audio[:size])
        del self._audio[:size]
        self._start += self._format.seconds(size)
        return audio + self._format.silence(size - len(audio))

    def convert(self, audio: bytes) -> bytearray:
        """The PCM that waits for the other side's. Only the writing thread calls this."""
        self._converted += self._converter.convert(audio)
        return self._converted


class _WavFile:
    """Every method blocks. The header is brought up to date at every write, so the file plays even after a crash."""

    def __init__(self, path: str | os.PathLike[str], rate: int) -> None:
        self._path = os.path.abspath(path)
        self._rate = rate
        self._lock = threading.RLock()
        self._to_close = ExitStack()
        self._wav: wave.Wave_write | None = None

    @property
    def is_open(self) -> bool:
        return self._wav is not None

    def write(self, frames: bytes | bytearray, *, last: bool) -> None:
        """The first write makes the file. The last closes it, as does one that fails."""
        with self._lock:
            try:
                self._wav = self._wav or self._open()
                self._wav.writeframes(frames)
                self._file.flush()
            except (OSError, struct.error):
                last = True
                raise
            finally:
                if last:
                    self.close()

    def close(self) -> None:
        with self._lock, suppress(OSError, struct.error):
            self._wav = None
            self._to_close.close()

    def _open(self) -> wave.Wave_write:
        self._file = self._to_close.enter_context(open(self._path, "wb", opener=partial(os.open, mode=0o600)))  # noqa: SIM115
        wav = self._to_close.enter_context(wave.open(self._file, "wb"))  # noqa: SIM115
        wav.setparams((2, 2, self._rate, 0, "NONE", ""))
        if stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
            with suppress(OSError):  # some file systems have no modes
                os.chmod(self._path, 0o600)  # a file that was there already keeps its mode
        return wav


class Recorder:
    """Collects both sides on the event loop, and hands them to a thread once a second."""

    def __init__(self, path: str | os.PathLike[str], capabilities: TransportCapabilities, playout: Playout) -> None:
        self._playout = playout
        self._rate = max(capabilities.input_format.rate, capabilities.output_format.rate)
        self._file = _WavFile(path, self._rate)
        self._writing = trio.CancelScope()
        self._last_write_by = inf
        self._given_up = False
        self._caller_format = capabilities.input_format
        self._caller = _Track(capabilities.input_format, self._rate, trio.current_time())
        self._agent = _Track(capabilities.output_format, self._rate, trio.current_time())
        self._agent_format = capabilities.output_format
        self._sent = deque[tuple[float, bytes]]()  # by ideal start; placed later, when playback's delay is known
        self._placed_until = -inf
        self._stop = trio.Event()

    def caller(self, audio: bytes, now: float) -> None:
        if not self._stop.is_set():
            self._caller.add(audio, now - self._caller_format.seconds(len(audio)), slack=_BEHIND / 2)

    def played(self, audio: bytes, at: float) -> None:
        if not self._stop.is_set():
            self._sent.append((at, audio))

    def cleared(self, at: float) -> None:
        at -= self._playout.delay
        while self._sent and self._sent[-1][0] >= at:
            self._sent.pop()
        if self._sent:
            start, audio = self._sent.pop()
            self._sent.append((start, audio[: self._agent_format.size(at - start)]))

    def stop(self) -> None:
        self._stop.set()
        self._last_write_by = min(self._last_write_by, trio.current_time() + END_WAIT)
        self._writing.deadline = min(self._writing.deadline, self._last_write_by)

    async def run(self, reporter: Reporter) -> None:
        """Write until stopped. A full or stuck disk ends the recording, not the call."""
        try:
            await self._in_thread(partial(self._write, b"", b"", last=False))
            last = False
            while not last:
                with trio.move_on_after(_INTERVAL):
                    await self._stop.wait()
                last = self._stop.is_set()
                until = trio.current_time() - (0 if last else _BEHIND)
                self._place(until)
                await self._in_thread(
                    partial(self._write, self._caller.take(until), self._agent.take(until), last=last)
                )
        except (OSError, struct.error) as error:
            self.stop()
            detail = explain(error) if isinstance(error, OSError) else "a WAV file can hold no more"
            reporter.problem("recording_failed", detail, logging.ERROR)

    async def _in_thread(self, write: Callable[[], None]) -> None:
        with trio.move_on_at(min(trio.current_time() + _DISK_TIMEOUT, self._last_write_by)) as self._writing:
            return await _threads.run(write)
        self._given_up = True
        if self._file.is_open:
            _threads.run_later(self._file.close)  # left to the garbage collector, closing would block the event loop
        raise TimeoutError(TOO_SLOW)

    def _place(self, until: float) -> None:
        """Audio that follows on is appended as it is, so that jitter in the delay leaves no clicks."""
        while self._sent and self._sent[0][0] < until:
            at, audio = self._sent.popleft()
            self._agent.add(audio, at + self._playout.delay, slack=0.0 if at > self._placed_until + 0.001 else inf)
            self._placed_until = at + self._agent_format.seconds(len(audio))

    def _write(self, caller: bytes, agent: bytes, *, last: bool) -> None:
        left = self._caller.convert(caller)
        right = self._agent.convert(agent)
        size = min(len(left), len(right))
        frames = bytearray(2 * size)
        for offset, byte in enumerate((left[:size:2], left[1:size:2], right[:size:2], right[1:size:2])):
            frames[offset::4] = byte
        del left[:size], right[:size]
        self._file.write(frames, last=last)
        if self._given_up:
            self._file.close()
