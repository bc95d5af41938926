"""Asterisk's AudioSocket: frames of 8 kHz PCM16 over plain TCP, with no marks and no way to clear."""

import struct
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Self

import trio

from brisvox.audio import PCM_8K
from brisvox.errors import TransportError
from brisvox.model.caller import CallerInfo
from brisvox.model.transport import Transport, TransportCapabilities, TransportListener
from brisvox.tasks import open_plain_nursery
from brisvox.transports.limits import KEYS, OPENING_TIMEOUT, SILENT_LINE, Inflow

_HEADER = struct.Struct(">BH")  # the frame's type, and the length of its payload
_END, _UUID, _DIGIT, _AUDIO, _ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
_FASTER_AUDIO = range(0x11, 0x19)

_FRAME_SECONDS = 0.02
_FRAME_SIZE = PCM_8K.size(_FRAME_SECONDS)
_IDLE_AFTER = 2.5 * _FRAME_SECONDS  # the engine's next frame is well overdue, so the utterance is over
_BACKLOG, _CONGESTED = 50, 10  # frames
_READ_SIZE = 4096
_STALLED_WRITE, _CLOSE_TIMEOUT = 10.0, 1.0
_GONE = (trio.BrokenResourceError, trio.ClosedResourceError)
_CAPABILITIES = TransportCapabilities(input_format=PCM_8K, output_format=PCM_8K, clear=False, marks=False, keypad=True)


class AudioSocketTransport(Transport):
    """The protocol has no encryption and no authentication: accept it only from a network that you trust."""

    @classmethod
    async def accept(cls, stream: trio.abc.Stream, *, within: float = OPENING_TIMEOUT) -> Self:
        """Wait ``within`` seconds for the call's UUID, or close ``stream`` and raise ``TransportError``."""
        try:
            with trio.move_on_after(within):
                return cls(stream, await _read_uuid(stream))
            raise TransportError(f"Asterisk did not send the call's UUID within {within:g} s")
        except BaseException:
            await trio.aclose_forcefully(stream)
            raise

    def __init__(self, stream: trio.abc.Stream, call: uuid.UUID) -> None:
        super().__init__(_CAPABILITIES, CallerInfo(transport="audiosocket", carrier_call_id=str(call)))
        self._stream = stream
        self._inflow = Inflow(PCM_8K)
        self._outbox = _Outbox()
        self._writable = True  # not while a frame is part written, nor once closed

    @property
    def congested(self) -> bool:
        return self._outbox.backlog >= _CONGESTED

    @property
    def counters(self) -> Mapping[str, int]:
        return self._inflow.counters

    async def run(self, listener: TransportListener) -> None:
        async with open_plain_nursery() as nursery:
            nursery.start_soon(self._write, nursery.cancel_scope)
            await self._read(listener)
            nursery.cancel_scope.cancel()
            return
        raise TransportError(f"Asterisk accepted no audio for {_STALLED_WRITE:g} s")

    def send_audio(self, audio: bytes, mark: str | None = None) -> None:
        if dropped := self._outbox.put(audio):
            self._inflow.counters["unsent_frames"] += dropped

    async def aclose(self) -> None:
        writable, self._writable = self._writable, False
        with trio.move_on_after(_CLOSE_TIMEOUT, shield=True), suppress(*_GONE):
            if writable:
                last_words = b"".join(map(_audio_frame, self._outbox.remaining()))
                await self._stream.send_all(last_words + _HEADER.pack(_END, 0))
        with trio.CancelScope(shield=True):
            await trio.aclose_forcefully(self._stream)

    async def _read(self, listener: TransportListener) -> None:
        buffer = bytearray()
        while data := await self._receive_some():
            buffer += data
            for kind, payload in _take_frames(buffer):
                if kind == _END:
                    return
                self._deliver(listener, kind, payload)

    async def _receive_some(self) -> bytes | bytearray:
        with trio.move_on_after(SILENT_LINE):
            try:
                return await self._stream.receive_some(_READ_SIZE)
            except _GONE:
                return b""  # Asterisk may hang up with our last frame unread, which makes its close a reset
        raise TransportError(f"nothing came from Asterisk for {SILENT_LINE:g} s")

    def _deliver(self, listener: TransportListener, kind: int, payload: bytes) -> None:
        self._inflow.admit(len(payload), len(payload))
        if kind == _AUDIO and payload:
            listener.audio(payload)
        elif kind == _DIGIT and (digit := payload.decode("latin-1")) in KEYS:
            listener.digit(digit)
        elif kind == _ERROR:
            raise TransportError("Asterisk reported an error: see its log")
        elif kind in _FASTER_AUDIO:
            raise TransportError("Asterisk sent audio above 8 kHz: use the AudioSocket() dialplan application")
        else:
            self._inflow.malformed()

    async def _write(self, reading: trio.CancelScope) -> None:
        with suppress(*_GONE):  # the reader learns how the call ended
            while (frame := await self._outbox.next_frame()) and self._writable:
                self._writable = False
                with trio.move_on_after(_STALLED_WRITE) as writing:
                    # In one piece: Asterisk hangs up on a pause of 5 ms inside a frame.
                    await self._stream.send_all(_audio_frame(frame))
                if writing.cancelled_caught:
                    reading.cancel()
                    return
                self._writable = True


class _Outbox:
    """Cuts the engine's audio, which is already paced, into whole frames, and fills the pauses with silence.

    Asterisk hangs up after two seconds without traffic.
    """

    def __init__(self) -> None:
        self._put, self._take = trio.open_memory_channel[bytes](_BACKLOG)
        self._spare = b""
        self._idle_at = trio.current_time() + _IDLE_AFTER

    @property
    def backlog(self) -> int:
        return self._put.statistics().current_buffer_used

    def put(self, audio: bytes) -> int:
        """Return how many frames found no room and were dropped."""
        if audio:
            self._idle_at = trio.current_time() + _IDLE_AFTER
        audio, dropped = self._spare + audio, 0
        whole = len(audio) - len(audio) % _FRAME_SIZE
        self._spare = audio[whole:]
        for start in range(0, whole, _FRAME_SIZE):
            try:
                self._put.send_nowait(audio[start : start + _FRAME_SIZE])
            except trio.WouldBlock:
                dropped += 1
        return dropped

    async def next_frame(self) -> bytes:
        while self.backlog == 0 and trio.current_time() < self._idle_at:
            with trio.move_on_at(self._idle_at):
                return await self._take.receive()
        with suppress(trio.WouldBlock):
            return self._take.receive_nowait()
        # Silence keeps its own beat, but never catches up in a burst: speech would queue behind it.
        self._idle_at = max(self._idle_at + _FRAME_SECONDS, trio.current_time() + _FRAME_SECONDS / 2)
        return self._padded_tail()

    def remaining(self) -> Iterator[bytes]:
        while self.backlog:
            yield self._take.receive_nowait()
        if self._spare:
            yield self._padded_tail()

    def _padded_tail(self) -> bytes:
        tail, self._spare = self._spare, b""
        return tail.ljust(_FRAME_SIZE, PCM_8K.silence(1))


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
    header, opening = _HEADER.pack(_UUID, 16), b""
    while missing := len(header) + 16 - len(opening):
        try:
            data = await stream.receive_some(missing)
        except _GONE:
            data = b""
        if not data:
            raise TransportError("the connection closed before the call started")
        opening += data
        if not header.startswith(opening[: len(header)]):
            raise TransportError("the first frame is not a call's UUID: is this an AudioSocket client?")
    return uuid.UUID(bytes=opening[len(header) :])
