"""Our frames are the library's, byte for byte."""

import random

import pytest
from websockets.frames import BINARY, TEXT, Frame

from brisvox.net._frames import data_frame


@pytest.mark.parametrize("size", [0, 1, 125, 126, 127, 2**16 - 1, 2**16, 2**16 + 3])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("masked", [False, True])
def test_a_frame_equals_the_librarys(size, binary, masked, monkeypatch):
    message = random.Random(size).randbytes(size)
    ours = data_frame(message, binary=binary, masked=masked)
    monkeypatch.setattr("secrets.token_bytes", lambda _: ours[len(ours) - size - 4 : len(ours) - size])

    assert ours == Frame(BINARY if binary else TEXT, message).serialize(mask=masked)


def test_masks_are_not_used_again():
    assert len({data_frame(b"", binary=False, masked=True) for _ in range(1000)}) > 995
