"""The usual WebSocket message, which is one whole frame. The library's general code takes several times as long."""

import os
import struct
from collections.abc import Callable, Iterator

from websockets.frames import apply_mask  # type: ignore[attr-defined]  # compiled, where the platform allows

_FINAL = _FINAL_TEXT, _FINAL_BINARY = 0x81, 0x82
_MASKED = 0x80
_SHORT, _MEDIUM, _LONG = struct.Struct("!BB"), struct.Struct("!BBH"), struct.Struct("!BBQ")
_USUAL = struct.Struct("!HH4s")  # the first two bytes as one *kind*, a length of two bytes, and perhaps a mask
_USUAL_KINDS = [tuple(first << 8 | flag | 126 for first in _FINAL) for flag in (0, _MASKED)]
_LAST_TEXT = _FINAL_TEXT << 8 | 0xFF
_LENGTH_BYTES = {126: 2, 127: 8}
_MASKS_AT_ONCE = 256

_masks: Iterator[tuple[bytes]] = iter(())


def data_frame(message: bytes, *, binary: bool, masked: bool) -> bytes:
    """A client's frames must be ``masked``, each with a key that cannot be foreseen (RFC 6455, 5.3)."""
    first = _FINAL_BINARY if binary else _FINAL_TEXT
    flag = _MASKED if masked else 0
    size = len(message)
    if size < 126:
        header = _SHORT.pack(first, flag | size)
    elif size < 2**16:
        header = _MEDIUM.pack(first, flag | 126, size)
    else:
        header = _LONG.pack(first, flag | 127, size)
    if not masked:
        return header + message
    [mask] = next(_masks, None) or _draw_masks()
    return header + mask + apply_mask(message, mask)


class FrameReader:
    """Finds where frames begin and end, and passes each usual message to ``on_message``, with whether it is binary.

    All other frames go to ``on_other``, in order and as their bytes come: control frames, fragments, frames that span
    reads, and any that break a rule. It returns whether a whole message may come next.
    """

    __slots__ = (
        "_between_messages", "_flag", "_header", "_max_size", "_on_message", "_on_other", "_to_come", "_usual_header",
        "_usual_kinds",
    )  # fmt: skip

    def __init__(
        self,
        on_message: Callable[[tuple[bytes, bool]], None],
        on_other: Callable[[bytes], bool],
        *,
        masked: bool,
        max_size: int,
    ) -> None:
        self._on_message = on_message
        self._on_other = on_other
        self._flag = _MASKED if masked else 0
        self._max_size = max_size
        self._usual_kinds = _USUAL_KINDS[masked]
        self._usual_header = 8 if masked else 4
        self._between_messages = True
        self._header = b""  # as much of one as has come
        self._to_come = 0  # the bytes of a frame whose start went to on_other

    def read(self, data: bytes) -> None:
        at = 0
        if self._header:
            data = self._header + data
            self._header = b""
        elif self._to_come:
            at = min(self._to_come, len(data))
            self._to_come -= at
            self._between_messages = self._on_other(data[:at])
        size = len(data)
        while at < size:
            if size - at > _USUAL.size and self._between_messages:
                kind, length, mask = _USUAL.unpack_from(data, at)
                start = at + self._usual_header
                end = start + length
                if kind in self._usual_kinds and end <= size and length <= self._max_size:
                    message = apply_mask(data[start:end], mask) if self._flag else data[start:end]
                    self._on_message((message, kind > _LAST_TEXT))
                    at = end
                    continue
            at = self._read_any(data, at)

    def _read_any(self, data: bytes, at: int) -> int:
        """``read`` itself takes the frames of 126 bytes to 64 KB, as audio's are. Returns where the next begins."""
        size = len(data)
        first = data[at]
        second = data[at + 1] if at + 1 < size else 0
        flag = second & _MASKED
        length = second ^ flag
        mask_at = at + 2 + _LENGTH_BYTES.get(length, 0)
        start = mask_at + 4 if flag else mask_at
        if start > size:
            self._header = data[at:]
            return size
        if length > 125:
            length = int.from_bytes(data[at + 2 : mask_at])
        end = start + length
        is_usual = first in _FINAL and flag == self._flag and length <= self._max_size
        if is_usual and end <= size and self._between_messages:
            message = apply_mask(data[start:end], data[mask_at:start]) if flag else data[start:end]
            self._on_message((message, first == _FINAL_BINARY))
        else:
            self._to_come = max(0, end - size)
            self._between_messages = self._on_other(data[at:end])
        return end

    def close(self) -> None:
        """Let go of the callbacks, which would make a cycle with their owner."""
        self._on_other = lambda data: False
        self._between_messages = False


def _draw_masks() -> tuple[bytes]:
    """One system call serves many frames. Returns the first mask."""
    global _masks
    _masks = struct.iter_unpack("4s", os.urandom(4 * _MASKS_AT_ONCE))
    return struct.unpack("4s", os.urandom(4))
