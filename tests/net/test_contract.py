"""What every ``MessageSocket`` promises, with each implementation at either end."""

import random
from contextlib import asynccontextmanager

import pytest
import trio
import trio.testing

from brisvox.net import _poller as poller
from brisvox.net._memory import socket_pair
from brisvox.net._socket import SocketClosed
from tests.net.peers import DIALERS, HOST, Reading, background, serve, until


@pytest.fixture(params=["memory", "driver-driver-unpolled", *(f"{a}-{b}" for a in DIALERS for b in DIALERS)])
def pair(request, monkeypatch):
    if request.param.endswith("unpolled"):
        monkeypatch.setattr(poller, "_SHAREABLE", False)

    @asynccontextmanager
    async def open_pair():
        ends, arrived = trio.open_memory_channel(1)

        async def keep(sock):
            await ends.send(sock)
            await trio.sleep_forever()

        async with background() as nursery:
            if request.param == "memory":
                yield *socket_pair(), nursery
                return
            client, server = request.param.split("-")[:2]
            port = await serve(nursery, server, keep)
            async with DIALERS[client](f"ws://{HOST}:{port}", {}) as near:
                far = await arrived.receive()
                yield near, far, nursery
                nursery.start_soon(far.aclose)

    return open_pair


async def test_messages_keep_their_order_kind_and_bytes(pair):
    rng = random.Random(1)
    sent = [("grüß ☎".encode(), False), (b"", False)]
    sent += [(rng.randbytes(size), True) for size in (0, 1, 125, 126, 65535, 65536, 300_000)]
    async with pair() as (near, far, nursery):
        Reading(nursery, near)
        for message, binary in sent:
            near.send(message, binary=binary)
        received = [await far.receive() for _ in sent]
    assert received == sent
    assert {type(message) for message, _ in received} == {bytes}


async def test_nothing_is_lost_between_receive_and_read_into(pair):
    async with pair() as (near, far, nursery):
        far.send(b"1", b"2", b"3")
        assert await near.receive() == (b"1", False)
        far.send(b"4")
        reading = Reading(nursery, near)
        await until(lambda: len(reading.messages) == 3)
    assert reading.messages == [b"2", b"3", b"4"]


async def test_a_close_comes_after_the_last_messages_with_its_code_and_reason(pair):
    async with pair() as (near, far, nursery):
        reading = Reading(nursery, near)
        far.send(b"last", b"words")
        await far.aclose(4001, "key sk-secret")
        assert await reading.code() == 4001
        assert reading.messages == [b"last", b"words"]
        assert reading.closed.reason == "key sk-secret"
        assert "secret" not in repr(reading.closed)


async def test_a_reason_too_long_for_a_frame_is_cut_between_characters(pair):
    async with pair() as (near, far, nursery):
        reading = Reading(nursery, far)
        await near.aclose(1008, "é" * 200)
        assert (await reading.code(), reading.closed.reason) == (1008, "é" * 61)


async def test_closing_with_a_code_that_no_frame_may_carry_drops_the_connection(pair):
    async with pair() as (near, far, nursery):
        reading = Reading(nursery, far)
        await near.aclose(1006)
        assert await reading.code() == 1006


async def test_closing_ends_our_own_reader_and_may_be_repeated(pair):
    async with pair() as (near, far, nursery):
        ours, theirs = Reading(nursery, near), Reading(nursery, far)
        await trio.testing.wait_all_tasks_blocked()
        nursery.start_soon(near.aclose, 1001)
        await near.aclose(1001)
        await near.aclose()
        near.send(b"discarded")
        near.ping()
        assert (await ours.code(), await theirs.code(), theirs.messages) == (1001, 1001, [])
        with pytest.raises(SocketClosed):
            await near.receive()


async def test_a_cancelled_task_still_closes_properly(pair):
    async with pair() as (near, far, nursery):
        reading = Reading(nursery, far)
        with trio.CancelScope() as scope:
            scope.cancel()
            near.send(b"bye")
            await near.aclose()
        assert (await reading.code(), reading.messages) == (1000, [b"bye"])


async def test_a_handlers_exception_comes_out_bare_and_loses_no_later_message(pair):
    def fail(message, binary):
        raise OSError(message)

    async with pair() as (near, far, _):
        far.send(b"1", b"2")
        with pytest.raises(OSError, match="1"):
            await near.read_into(fail)
        assert await near.receive() == (b"2", False)


async def test_a_cancelled_readers_handler_is_not_called_again(pair):
    seen = []
    async with pair() as (near, far, _):
        with trio.move_on_after(0.01):
            await near.read_into(lambda message, binary: seen.append(message))
        far.send(b"later")
        await trio.sleep(0.01)
        assert await near.receive() == (b"later", False)
    assert seen == []


async def test_a_second_reader_is_refused(pair):
    async with pair() as (near, _, nursery):
        Reading(nursery, near)
        await trio.testing.wait_all_tasks_blocked()
        with pytest.raises(trio.BusyResourceError):
            await near.receive()


async def test_a_pong_counts_as_life_and_is_no_message(pair):
    async with pair() as (near, far, nursery):
        ours, theirs = Reading(nursery, near), Reading(nursery, far)
        await trio.sleep(0.005)
        asked = trio.current_time()
        assert near.last_heard < asked
        near.ping()
        await until(lambda: near.last_heard >= asked)
    assert ours.messages == theirs.messages == []
