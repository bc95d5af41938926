"""Writing a message as one WebSocket frame. The library's general serializer takes three times as long."""

import os
import struct
from collections.abc import Iterator

from websockets.frames import apply_mask  # type: ignore[attr-defined]  # compiled, where the platform allows

_FINAL_TEXT, _FINAL_BINARY = 0x81, 0x82
_MASKED = 0x80
_SHORT, _MEDIUM, _LONG = struct.Struct("!BB"), struct.Struct("!BBH"), struct.Struct("!BBQ")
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


def _draw_masks() -> tuple[bytes]:
    """One system call serves many frames. Returns the first mask."""
    global _masks
    _masks = struct.iter_unpack("4s", os.urandom(4 * _MASKS_AT_ONCE))
    return struct.unpack("4s", os.urandom(4))
