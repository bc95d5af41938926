"""Asterisk's AudioSocket: frames of 8 kHz PCM16 over plain TCP, with no marks and no way to clear."""

import math
import struct
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Self

import trio

from brisvox._tasks import open_plain_nursery
from brisvox._types.caller import CallerInfo
from brisvox._types.transport import Transport, TransportCapabilities, TransportListener
from brisvox.audio import PCM_8K
from brisvox.errors import TransportError
from brisvox.net._stream import GONE, StreamDriver
from brisvox.transports._limits import KEYS, OPENING_TIMEOUT, InputMeter

_HEADER = struct.Struct(">BH")  # the frame's type, and the length of its payload
_END = 0x00
_UUID = 0x01
_DIGIT = 0x03
_AUDIO = 0x10
_ERROR = 0xFF
_HIGHER_RATE_AUDIO = range(0x11, 0x19)

_FRAME_SECONDS = 0.02
_FRAME_SIZE = PCM_8K.size(_FRAME_SECONDS)
_IDLE_AFTER = 2.5 * _FRAME_SECONDS  # the engine's next frame is well overdue, so the utterance is over
_BACKLOG, _CONGESTED = (frames * (_HEADER.size + _FRAME_SIZE) for frames in (50, 10))
_LONGEST_PACKET = 8  # frames
_KEEP_ALIVE = 0.25
_PROBE_AFTER = 10.0
_STALLED_WRITE = 10.0
_CAPABILITIES = TransportCapabilities(input_format=PCM_8K, output_format=PCM_8K, clear=False, marks=False, keypad=True)


class AudioSocketTransport(Transport):
    """A call from Asterisk's AudioSocket, in 8 kHz PCM16. Make one with ``accept``.

    The protocol has no encryption and no authentication: accept it only from a network that you trust.
    """

    @classmethod
    async def accept(cls, stream: trio.abc.Stream, *, within: float = OPENING_TIMEOUT) -> Self:
        """Wait up to ``within`` seconds (default 5) for the call's UUID, and return a transport for ``open_call``.

        Raises ``TransportError`` if it is late, or if something else comes first. On any failure, cancellation
        included, ``stream`` is closed.
        """
        try:
            with trio.move_on_after(within):
                return cls(stream, await _read_uuid(stream))
            raise TransportError(f"Asterisk did not send the call's UUID within {within:g} s")
        except BaseException:
            await trio.aclose_forcefully(stream)
            raise

    def __init__(self, stream: trio.abc.Stream, call: uuid.UUID) -> None:
        super().__init__(_CAPABILITIES, CallerInfo(transport="audiosocket", carrier_call_id=str(call)))
        self._stream = StreamDriver(stream)
        self._meter = InputMeter(PCM_8K)
        self._unread = bytearray()
        self._spare = b""  # less than a frame of the engine's audio
        self._idle_at = trio.current_time() + _IDLE_AFTER

    @property
    def congested(self) -> bool:
        """At least 200 ms of audio is waiting for Asterisk to read it."""
        return len(self._stream.backlog) >= _CONGESTED

    @property
    def counters(self) -> Mapping[str, int]:
        """What was dropped or repaired, by name, for the call's report."""
        return self._meter.counters

    async def run(self, listener: TransportListener) -> None:
        """Deliver what the caller sends until they hang up. A fault or a dead peer is a ``TransportError``."""
        with suppress(_HungUp):
            async with open_plain_nursery() as nursery:
                nursery.start_soon(self._stream.write_backlog)
                nursery.start_soon(self._keep_alive)
                # Asterisk may hang up with our last frame unread, so a reset is a hang-up too.
                await self._stream.read_into(partial(self._receive, listener))
                nursery.cancel_scope.cancel()

    def send_audio(self, audio: bytes, mark: str | None = None) -> None:
        """Send audio in 20 ms frames, which are dropped if a second's worth is waiting. ``mark`` is ignored."""
        if audio:
            self._idle_at = trio.current_time() + _IDLE_AFTER
        audio = self._spare + audio
        whole = len(audio) - len(audio) % _FRAME_SIZE
        self._spare = audio[whole:]
        for start in range(0, whole, _FRAME_SIZE):
            if len(self._stream.backlog) < _BACKLOG:
                # In one piece: Asterisk hangs up on a pause of 5 ms inside a frame.
                self._stream.send(_audio_frame(audio[start : start + _FRAME_SIZE]))
            else:
                self._meter.counters["unsent_frames"] += 1

    async def aclose(self) -> None:
        """Return the call to the dialplan, and close within a second, even when cancelled. Harmless to repeat."""
        await self._stream.aclose((self._padded_tail() if self._spare else b"") + _HEADER.pack(_END, 0))

    def _receive(self, listener: TransportListener, data: bytes, now: float) -> None:
        self._unread += data
        payload = b""
        for kind, payload in _take_frames(self._unread):
            self._deliver(listener, kind, payload)
        self._fill_pause(now, len(payload))

    def _deliver(self, listener: TransportListener, kind: int, payload: bytes) -> None:
        self._meter.admit(len(payload), len(payload))
        if kind == _AUDIO and payload:
            listener.audio(payload)
        elif kind == _END:
            raise _HungUp
        elif kind == _DIGIT and (digit := payload.decode("latin-1")) in KEYS:
            listener.digit(digit)
        elif kind == _ERROR:
            raise TransportError("Asterisk reported an error: see its log")
        elif kind in _HIGHER_RATE_AUDIO:
            raise TransportError("Asterisk sent audio above 8 kHz: use the AudioSocket() dialplan application")
        else:
            self._meter.malformed()

    def _fill_pause(self, now: float, packet: int = _FRAME_SIZE) -> None:
        """Send the silence that is due, up to about the size of the caller's ``packet``.

        Frames that were missed before that are not made up: speech would queue behind them.
        """
        if now < self._idle_at or self._stream.backlog:
            return
        frames = 1 if packet <= _FRAME_SIZE else min(math.ceil(packet / _FRAME_SIZE), _LONGEST_PACKET)
        due = max(self._idle_at, now - (frames - 0.5) * _FRAME_SECONDS)
        while due <= now:
            self._stream.send(self._padded_tail())
            due += _FRAME_SECONDS
        self._idle_at = due

    async def _keep_alive(self) -> None:
        """Asterisk hangs up after two seconds without traffic, and may send none while the caller is quiet.

        The protocol has no ping, so only a peer that stops reading is known to be dead. After a long quiet, silence is
        sent at the full rate, which fills the buffers on the way to a dead peer in seconds rather than minutes.
        """
        stream = self._stream
        now = trio.current_time()
        while True:
            probing = now >= stream.last_heard + _PROBE_AFTER
            await trio.sleep(_FRAME_SECONDS if probing else _KEEP_ALIVE)
            now = trio.current_time()
            if stream.backlog and now >= stream.last_drained + _STALLED_WRITE:
                raise TransportError(f"Asterisk accepted no audio for {_STALLED_WRITE:g} s")
            if now >= stream.last_heard + _LONGEST_PACKET * _FRAME_SECONDS:  # else the caller's packets set the beat
                self._fill_pause(now)

    def _padded_tail(self) -> bytes:
        tail = self._spare
        self._spare = b""
        return _audio_frame(tail.ljust(_FRAME_SIZE, PCM_8K.silence(1)))


class _HungUp(Exception):
    pass


def _audio_frame(audio: bytes) -> bytes:
    return _HEADER.pack(_AUDIO, len(audio)) + audio


def _take_frames(buffer: bytearray) -> Iterator[tuple[int, bytes]]:
    while len(buffer) >= _HEADER.size:
        kind, length = _HEADER.unpack_from(buffer)
        end = _HEADER.size + length
        if len(buffer) < end:
            return
        payload = bytes(buffer[_HEADER.size : end])
        del buffer[:end]
        yield kind, payload


async def _read_uuid(stream: trio.abc.Stream) -> uuid.UUID:
    header = _HEADER.pack(_UUID, 16)
    opening = b""
    while missing := len(header) + 16 - len(opening):
        try:
            data = await stream.receive_some(missing)
        except GONE:
            data = b""
        if not data:
            raise TransportError("the connection closed before the call started")
        opening += data
        if not header.startswith(opening[: len(header)]):
            raise TransportError("the first frame is not a call's UUID: is this an AudioSocket client?")
    return uuid.UUID(bytes=opening[len(header) :])
