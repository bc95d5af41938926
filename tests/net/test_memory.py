import pytest
import trio
import trio.testing

from brisvox.net._backlog import MAX_AGE, MAX_BYTES
from brisvox.net._memory import socket_pair
from brisvox.net._socket import SocketClosed
from tests.net.peers import Reading, background


def fill(sock):
    count = 0
    while not sock.congested:
        sock.send(b"%04d" % count + bytes(296))
        count += 1
    return count


async def test_delivery_is_in_the_readers_task_and_never_inside_send(autojump_clock):
    near, far = socket_pair()
    tasks = []
    async with background() as nursery:
        nursery.start_soon(far.read_into, lambda *_: tasks.append(trio.lowlevel.current_task()))
        await trio.testing.wait_all_tasks_blocked()
        near.send(b"hello")
        assert tasks == []
        await trio.testing.wait_all_tasks_blocked()
        assert tasks == list(nursery.child_tasks)


async def test_a_burst_to_a_peer_that_reads_is_no_congestion(autojump_clock):
    near, far = socket_pair()
    async with background() as nursery:
        reading = Reading(nursery, far)
        await trio.testing.wait_all_tasks_blocked()
        near.send(*[bytes(10_000)] * 600)
        assert not near.congested
        await trio.sleep(60)
        assert (len(reading.messages), near.closed) == (600, False)


async def test_a_stall_congests_and_then_recovers_in_order(autojump_clock):
    near, far = socket_pair()
    far.reading = False
    async with background() as nursery:
        ours, theirs = Reading(nursery, near), Reading(nursery, far)
        count = fill(near)
        assert count < 100
        await trio.sleep(MAX_AGE - 1)
        assert theirs.messages == []
        far.reading = True
        await trio.sleep(60)
        assert [int(message[:4]) for message in theirs.messages] == list(range(count))
        assert (near.congested, ours.closed) == (False, None)


async def test_a_long_stall_ends_the_connection(autojump_clock):
    near, far = socket_pair()
    far.reading = False
    async with background() as nursery:
        reading = Reading(nursery, near)
        await trio.sleep(5)
        fill(near)
        assert await reading.code() == 1006
        assert trio.current_time() == pytest.approx(5 + MAX_AGE, abs=0.01)
        assert far.closed


async def test_a_backlog_is_bounded_by_size_even_of_empty_messages(autojump_clock):
    for message in (bytes(2**20), b""):
        near, _ = socket_pair()
        near.send(*[message] * (MAX_BYTES // (len(message) or 100) + 2))
        with pytest.raises(SocketClosed, match="1006"):
            await near.receive()


async def test_abort_breaks_both_ends(autojump_clock):
    near, far = socket_pair()
    async with background() as nursery:
        ours, theirs = Reading(nursery, near), Reading(nursery, far)
        far.send(b"sent before")
        far.abort()
        assert (near.closed, far.closed) == (True, True)
        assert (await ours.code(), await theirs.code(), ours.messages) == (1006, 1006, [b"sent before"])


@pytest.mark.parametrize(("delay", "reading", "heard"), [(0, True, 1), (30, True, 31), (None, True, 0), (0, False, 0)])
async def test_pongs_come_as_the_peer_is_told(autojump_clock, delay, reading, heard):
    near, far = socket_pair()
    far.pong_delay, far.reading = delay, reading
    await trio.sleep(1)
    near.ping()
    await trio.sleep(29)
    assert near.last_heard <= 1
    await trio.sleep(100)
    assert near.last_heard == heard


async def test_closing_on_a_stalled_peer_takes_under_a_second(autojump_clock):
    near, far = socket_pair()
    far.reading = False
    fill(near)
    await near.aclose()
    assert trio.current_time() < 1
    with pytest.raises(SocketClosed, match="1006"):
        await far.receive()
