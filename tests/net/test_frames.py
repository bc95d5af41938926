"""The short path for whole messages writes and reads exactly as the library does."""

import random

import pytest
from hypothesis import given, settings, strategies as st
from websockets.frames import BINARY, TEXT, Frame
from websockets.protocol import CLIENT, OPEN, SERVER, Protocol

from brisvox.net._frames import FrameReader, data_frame

LIMIT = 300
FIRST_BYTES = [0x81, 0x82] * 6 + [0x01, 0x00, 0x80, 0x89, 0x8A, 0x88, 0x83, 0xC1]
FRAMES = st.tuples(
    st.sampled_from(FIRST_BYTES),
    st.sampled_from([0, 1, 5, 125, 126, LIMIT] * 3 + [LIMIT + 1]),
    st.sampled_from([False] * 20 + [True]),
    st.sampled_from([False] * 5 + [True]),
)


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


def wire(frames, masked):
    """Some frames are wrongly masked, and some give their length in more bytes than it needs."""
    data = b""
    for number, (first, size, wrong_mask, long_form) in enumerate(frames):
        frame = data_frame(random.Random(number).randbytes(size), binary=True, masked=masked != wrong_mask)
        if long_form and size < 126:
            frame = bytes([0, frame[1] | 127]) + size.to_bytes(8) + frame[2:]
        data += bytes([first]) + frame[1:]
    return data


class Library:
    def __init__(self, side):
        self.protocol = Protocol(side, max_size=LIMIT)
        self.frames = []

    def read(self, data):
        self.protocol.receive_data(data)
        self.frames += self.protocol.events_received()
        return self.protocol.state is OPEN and self.protocol.current_size is None

    def take(self, message):
        self.frames.append(Frame(BINARY if message[1] else TEXT, message[0]))


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(FRAMES, max_size=8), st.sampled_from([CLIENT, SERVER]), st.sampled_from([1, 2, 3, 7, 130, 310, 9999]))
def test_any_stream_in_any_pieces_is_read_as_the_library_reads_it(frames, side, piece):
    data = wire(frames, side is SERVER)
    alone, assisted = Library(side), Library(side)
    reader = FrameReader(assisted.take, assisted.read, masked=side is SERVER, max_size=LIMIT)
    alone.read(data)
    for start in range(0, len(data), piece):
        reader.read(data[start : start + piece])

    assert (assisted.frames, assisted.protocol.close_sent) == (alone.frames, alone.protocol.close_sent)
