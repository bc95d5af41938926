import socket
from itertools import pairwise

import pytest
import trio

from brisvox.transports import AudioSocketTransport
from tests.transports.dialects import CALL_UUID, AudioSocket, frame
from tests.transports.harness import Listener, connect, running, until

SPEECH = bytes(range(1, 201)) * 40


async def test_frames_may_be_split_anywhere(autojump_clock):
    dialect, listener = AudioSocket(), Listener()
    wire = b"".join(data for data, _ in [*dialect.opening(), dialect.audio(SPEECH[:320]), dialect.goodbye()])
    async with connect(dialect) as (near, far):
        far.send(*((bytes([byte]), True) for byte in wire))
        transport = await AudioSocketTransport.accept(near)
        await transport.run(listener)
    assert (transport.caller.carrier_call_id, listener.heard) == (str(CALL_UUID), SPEECH[:320])


@pytest.mark.parametrize(("caller_sends", "beat"), [(True, 0.02), (False, 0.25)])
async def test_an_idle_connection_carries_silence_on_the_callers_beat_or_its_own(autojump_clock, caller_sends, beat):
    times = []
    async with running(AudioSocket()) as ends:
        ends.far.on_receive = lambda *_: times.append(trio.current_time())
        for _ in range(150):
            if caller_sends:
                ends.far.send(AudioSocket().audio(SPEECH[:320]))
            await trio.sleep(0.02)
        assert set(ends.far.got("audio")) == {bytes(320)}
        assert len(times) == pytest.approx(3 / beat, abs=4)
        assert max(later - earlier for earlier, later in pairwise(times)) < beat * 1.51


async def test_uneven_chunks_become_whole_frames_with_no_silence_inside(autojump_clock):
    async with running(AudioSocket()) as ends:
        await trio.sleep(0.305)
        sent = 0
        for size in [230, 318, 322, 320, 316, 324, 100]:
            ends.transport.send_audio(SPEECH[sent : sent + size])
            sent += size
            await trio.sleep(0.02)
        await trio.sleep(0.3)
        assert b"".join(ends.far.got("audio")).strip(b"\0") == SPEECH[:sent]


async def test_the_backlog_is_bounded_and_drops_are_counted(autojump_clock):
    async with running(AudioSocket(), reading=False) as ends:
        for _ in range(80):
            ends.transport.send_audio(SPEECH[:320])
        assert ends.transport.counters == {"unsent_frames": 30}


async def test_closing_sends_the_last_of_the_audio_and_then_the_end_frame(autojump_clock):
    async with running(AudioSocket()) as ends:
        await trio.sleep(0.105)
        ends.transport.send_audio(SPEECH[:100])
        await ends.transport.aclose()
        await until(lambda: ends.far.closed)
        assert ends.far.received[-2:] == [("audio", SPEECH[:100] + bytes(220)), ("end", None)]


@pytest.mark.parametrize(("kind", "cause"), [(0xFF, "reported an error"), (0x12, "above 8 kHz")])
async def test_frames_that_cannot_be_survived_name_the_cause(kind, cause, autojump_clock):
    async with running(AudioSocket()) as ends:
        ends.far.send(frame(kind, b"\1\1"))
        assert cause in str(await ends.ended())


@pytest.mark.parametrize("packet", [0.01, 0.02, 0.03, 0.04, 0.06])
async def test_pauses_are_filled_at_the_full_rate_whatever_the_size_of_asterisks_packets(packet, autojump_clock):
    async with running(AudioSocket()) as ends:
        for _ in range(round(3 / packet)):
            ends.far.send(AudioSocket().audio(bytes(round(packet * 16_000))))
            await trio.sleep(packet)
        assert len(ends.far.got("audio")) * 0.02 == pytest.approx(2.92, abs=0.07)


async def test_a_burst_after_a_stall_is_not_answered_with_a_burst_of_silence(autojump_clock):
    async with running(AudioSocket()) as ends:
        await trio.sleep(2.2)
        before = len(ends.far.got("audio"))
        ends.far.send(*[AudioSocket().audio(bytes(640))] * 50)
        await trio.sleep(0.01)
        assert len(ends.far.got("audio")) - before == 2


async def test_a_channel_that_sends_nothing_but_reads_is_kept(autojump_clock):
    async with running(AudioSocket()) as ends:
        await trio.sleep(45)
        ends.far.send(AudioSocket().audio(SPEECH[:320]))
        await trio.sleep(0.01)
        assert (ends.outcome, ends.heard) == (None, SPEECH[:320])


async def test_a_dead_asterisk_is_noticed(autojump_clock):
    async with running(AudioSocket(), reading=False) as ends:
        assert "accepted no audio" in str(await ends.ended())
        assert trio.current_time() < 11


async def test_a_frozen_asterisk_is_noticed_though_its_machine_still_takes_data(autojump_clock):
    async with running(AudioSocket(), "tcp", reading=False) as ends:
        ends.far.socket.stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
        assert "accepted no audio" in str(await ends.ended())
        assert 20 < trio.current_time() < 40
