from collections import Counter
from xml.etree import ElementTree

import pytest
import trio
from hypothesis import given, settings, strategies as st

from brisvox import TransportError
from brisvox.audio import ALAW, MULAW
from brisvox.transports._reorder import ReorderBuffer
from brisvox.transports.telnyx import stream_texml
from tests.transports.dialects import Telnyx, text
from tests.transports.harness import answered, running


async def test_a_law_comes_in_while_mu_law_goes_out():
    start = {"media_format": {"encoding": "PCMA", "sample_rate": 8000}, "from": "+4420", "custom_parameters": None}
    async with answered(Telnyx(to="+4421", **start)) as (transport, _):
        assert (transport.capabilities.input_format, transport.capabilities.output_format) == (ALAW, MULAW)
        assert (transport.caller.number, transport.caller.dialled) == ("+4420", "+4421")


async def test_another_codec_is_refused_with_the_remedy():
    with pytest.raises(TransportError, match="allow only PCMU and PCMA"):
        async with answered(Telnyx(media_format={"encoding": "OPUS", "sample_rate": 16000})):
            pass


@pytest.mark.parametrize(
    ("arrivals", "heard", "counters"),
    [
        ([7, 8, 9], [7, 8, 9], {}),
        ([1, 3, 4, 2, 5], [1, 2, 3, 4, 5], {"reordered_chunks": 1}),
        ([1, 2, 2, 1, 3], [1, 2, 3], {"late_chunks": 2}),
        ([1, 3, 4, 5, 6, 7, 2, 8], [1, 3, 4, 5, 6, 7, 8], {"chunk_gaps": 1, "late_chunks": 1}),
        ([200, 201, 1, 2], [200, 201, 1, 2], {}),
    ],
)
async def test_chunks_are_heard_in_order(arrivals, heard, counters, autojump_clock):
    dialect = Telnyx()
    async with running(dialect) as ends:
        ends.far.send(*(dialect.audio(bytes([number]), chunk=str(number)) for number in arrivals))
        await trio.sleep(0.001)
        assert (list(ends.heard), ends.transport.counters) == (heard, counters)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.integers(0, 4), max_size=60))
def test_chunks_a_few_places_late_are_all_restored(delays):
    arrivals = sorted(range(len(delays)), key=lambda number: number + delays[number])
    reorder = ReorderBuffer(Counter())
    reorder.push(-1, b"")
    assert list(b"".join(reorder.push(number, bytes([number])) for number in arrivals)) == sorted(arrivals)


async def test_our_own_track_and_error_notices_are_not_the_caller(autojump_clock):
    dialect = Telnyx()
    async with running(dialect) as ends:
        ends.far.send(dialect.audio(b"us", track="outbound"), text(event="error", payload={"code": 100003}))
        ends.far.send(dialect.audio(b"them", chunk=""))
        await trio.sleep(1)
        assert (ends.heard, ends.transport.counters) == (b"them", {"carrier_errors": 1, "unnumbered_chunks": 1})


async def test_short_audio_is_joined_and_only_a_marked_tail_is_padded(autojump_clock):
    async with running(Telnyx()) as ends:
        ends.transport.send_audio(b"a" * 100)
        ends.transport.send_audio(b"b" * 100)
        ends.transport.send_audio(b"c" * 10, "end")
        ends.transport.send_audio(b"stale")
        ends.transport.clear()
        ends.transport.send_audio(b"", "empty")
        await trio.sleep(1)
        assert ends.far.got("audio") == [b"a" * 100 + b"b" * 100, b"c" * 10 + b"\xff" * 150]


def test_texml_asks_for_pcmu_over_rtp_and_no_reconnect():
    stream = ElementTree.fromstring(stream_texml("wss://example.com/t", {"k": "<v>"})).find("Connect/Stream")
    options = {"codec": "PCMU", "bidirectionalMode": "rtp", "bidirectionalCodec": "PCMU", "enableReconnect": "false"}
    assert stream.attrib == {"url": "wss://example.com/t", **options}
    assert stream.find("Parameter").attrib == {"name": "k", "value": "<v>"}


async def test_a_sound_in_short_chunks_has_no_padding_inside(autojump_clock):
    async with running(Telnyx()) as ends:
        for _ in range(4):
            ends.transport.send_sound(b"a" * 100)
        await trio.sleep(1)
        assert b"".join(ends.far.got("audio")) == b"a" * 400
