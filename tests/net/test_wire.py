"""Real sockets against a peer that is slow, odd or rude."""

import logging
import random

import pytest
import trio
import trio.testing
from wsproto.events import BytesMessage, CloseConnection, Ping, Pong, TextMessage

from brisvox.net import _backlog as backlog
from tests.net.peers import DIALERS, Reading, raw_link, until

BLOCK = bytes(50_000)


async def congest(sock):
    """Send to a peer that does not read until the kernel takes no more. Returns how many blocks that took."""
    for count in range(1, 200):
        sock.send(BLOCK, binary=True)
        await trio.testing.wait_all_tasks_blocked()
        if sock.congested:
            return count
    pytest.fail("10 MB went to a peer that does not read")


async def test_fragments_make_one_message_around_a_ping_and_a_byte_at_a_time(link):
    async with link() as (sock, peer, nursery):
        data = peer.frame(
            TextMessage("he", message_finished=False),
            Ping(b"mid"),
            TextMessage("", message_finished=False),
            TextMessage("llo ☎"),
            BytesMessage(b"\xff", message_finished=False),
            BytesMessage(b"\x00"),
        )

        async def trickle():
            for byte in data:
                await peer.stream.send_all(bytes([byte]))

        nursery.start_soon(trickle)
        assert [await sock.receive(), await sock.receive()] == [("hello ☎".encode(), False), (b"\xff\x00", True)]
        assert await peer.next() == Pong(b"mid")


async def test_other_messages_behind_a_blocked_write_arrive_whole(link):
    rng = random.Random(2)
    messages = [rng.randbytes(size) for size in (1_000_000, 3, 70_000, 300, 0, 16_385)]
    async with link() as (sock, peer, nursery):
        Reading(nursery, sock)
        blocks = await congest(sock)
        for message in messages:
            sock.send(message, binary=True)
        assert [await peer.next() for _ in range(blocks + len(messages))] == [BLOCK] * blocks + messages
        await until(lambda: not sock.congested)
        sock.send(b"after")
        assert await peer.next() == "after"


async def test_cancelling_the_reader_during_a_blocked_write_leaves_no_half_frame(link):
    async with link() as (sock, peer, nursery):
        blocks = await congest(sock)
        with trio.move_on_after(0.01):
            await sock.read_into(print)
        sock.send(b"next")
        Reading(nursery, sock)
        assert [await peer.next() for _ in range(blocks + 1)] == [BLOCK] * blocks + ["next"]


async def test_closing_sends_the_backlog_first(link, monkeypatch):
    monkeypatch.setattr("brisvox.net._base.CLOSE_TIMEOUT", 20)
    async with link() as (sock, peer, nursery):
        blocks = await congest(sock)
        nursery.start_soon(sock.aclose)
        assert [await peer.next() for _ in range(blocks)] == [BLOCK] * blocks
        assert (await peer.next()).code == 1000


async def test_a_stalled_peer_is_still_heard_and_is_dropped_when_the_backlog_is_old(link, monkeypatch):
    async with link() as (sock, peer, nursery):
        await congest(sock)
        await peer.send(TextMessage("still here"))
        assert await sock.receive() == (b"still here", False)
    monkeypatch.setattr(backlog, "MAX_AGE", 0.1)
    async with link() as (sock, peer, nursery):
        reading = Reading(nursery, sock)
        await trio.testing.wait_all_tasks_blocked()
        sock.send(bytes(2_000_000), binary=True)
        assert await reading.code() == 1006


async def test_a_stalled_peer_is_dropped_when_the_backlog_is_large(link, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_AGE", 1000)
    monkeypatch.setattr(backlog, "MAX_BYTES", 500_000)
    async with link() as (sock, _, nursery):
        reading = Reading(nursery, sock)
        for _ in range(200):
            sock.send(BLOCK, binary=True)
        assert await reading.code() == 1006


@pytest.mark.parametrize("pieces", [1, 4])
async def test_a_message_over_the_limit_closes_with_1009(link, pieces):
    async with link(max_message=1000) as (sock, peer, nursery):
        reading = Reading(nursery, sock)
        await peer.send(BytesMessage(bytes(1000)))
        await until(lambda: reading.messages)
        await peer.send(*[BytesMessage(bytes(1004 // pieces), message_finished=False)] * pieces)
        assert (await reading.code(), len(reading.messages)) == (1009, 1)
        assert (await peer.next()).code == 1009


async def test_nonsense_closes_with_1002(link):
    async with link() as (sock, peer, nursery):
        await peer.stream.send_all(b"\xff" * 20)
        assert await Reading(nursery, sock).code() == 1002


async def test_the_peers_close_is_answered(link):
    async with link() as (sock, peer, nursery):
        await peer.send(CloseConnection(1011, "oops"))
        assert await Reading(nursery, sock).code() == 1011
        assert (await peer.next()).code == 1011


@pytest.mark.parametrize("how", ["reset", "eof"])
async def test_a_broken_stream_is_1006_and_sending_to_it_does_not_raise(link, how):
    async with link() as (sock, peer, nursery):
        await peer.stream.send_all(peer.frame(TextMessage("cut short"))[:-2])
        if how == "reset":
            peer.reset()
        else:
            await peer.stream.aclose()
        for _ in range(3):
            sock.send(b"anyone?")
        reading = Reading(nursery, sock)
        assert (await reading.code(), reading.messages) == (1006, [])


@pytest.mark.usefixtures("quick_close")
@pytest.mark.parametrize("stalled", [False, True])
async def test_a_close_that_is_never_answered_ends_anyway(link, stalled):
    async with link() as (sock, peer, _):
        if stalled:
            await congest(sock)
        with trio.fail_after(20):
            await sock.aclose()
            while await peer.next() is not None:
                pass


async def test_a_ping_and_messages_during_our_close_harm_nothing(link):
    async with link() as (sock, peer, nursery):
        late = peer.frame(Ping(b"late"), *[TextMessage("unread")] * 3)
        nursery.start_soon(sock.aclose)
        close = await peer.next()
        await peer.stream.send_all(late + peer.frame(close.response()))
        await sock.aclose()
        assert close.code == 1000


async def test_pings_are_answered_behind_any_number_of_messages(link):
    async with link() as (sock, peer, nursery):
        Reading(nursery, sock)
        await peer.send(*[TextMessage("audio")] * 50, Ping(b"1"), Ping(b"2"))
        assert [await peer.next(), await peer.next()] == [Pong(b"1"), Pong(b"2")]


@pytest.mark.parametrize("role", ["server", "tls"])
async def test_a_flood_of_pings_from_a_stalled_peer_takes_no_room(role, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 200_000)
    async with raw_link("driver", role) as (sock, peer, nursery):
        reading = Reading(nursery, sock)
        blocks = await congest(sock)
        await peer.stream.send_all(peer.frame(Ping(bytes(125))) * 20_000)
        await peer.send(Ping(b"last"), TextMessage("done"))
        await until(lambda: reading.messages or reading.closed)
        assert reading.closed is None
        assert [await peer.next() for _ in range(blocks)] == [BLOCK] * blocks
        while await peer.next() != Pong(b"last"):
            assert reading.closed is None


async def test_last_words_are_read_even_if_our_write_fails_first():
    async with raw_link("driver", "tls") as (sock, peer, nursery):
        await peer.send(TextMessage("bad key"), CloseConnection(1008))
        peer.reset()
        sock.send(b"audio")
        reading = Reading(nursery, sock)
        assert (await reading.code(), reading.messages) == (1008, [b"bad key"])


async def test_several_messages_in_one_send_make_one_write():
    async with raw_link("driver", "tls") as (sock, peer, _):
        sock.send(b"one", b"two")
        record = await peer.stream.transport_stream.receive_some()
        assert len(record) == 5 + int.from_bytes(record[3:5])


@pytest.mark.parametrize("kind", DIALERS)
async def test_a_corrupt_tls_record_is_1006(kind):
    async with raw_link(kind, "tls") as (sock, peer, nursery):
        await peer.stream.transport_stream.send_all(b"\x17\x03\x03\x00\x20" + bytes(32))
        assert await Reading(nursery, sock).code() == 1006


async def test_nothing_from_the_wire_is_logged(link, caplog):
    caplog.set_level(logging.DEBUG)
    async with link() as (sock, peer, nursery):
        sock.send(b"secret")
        await peer.send(TextMessage("secret"), Ping(b"secret"), CloseConnection(1008, "secret"))
        assert await Reading(nursery, sock).code() == 1008
    assert "secret" not in caplog.text
