"""One connection cannot harm another, and none leaves anything behind."""

import gc
import os
import socket
import time
from contextlib import suppress
from functools import partial

import pytest
import trio
import trio.testing
import trio_websocket
from wsproto.events import BytesMessage, Ping, TextMessage

from brisvox.net._adopt import as_socket
from brisvox.net._load import LoopLoad, loop_load
from brisvox.net._poller import watch
from brisvox.net._socket import ConnectFailed
from brisvox.net.trio_ws import serve_trio_websocket
from tests.net.peers import DIALERS, HOST, RawPeer, Reading, background, echo, listen, raw_link, serve, until


def footprint():
    return len(os.listdir("/dev/fd")), trio.lowlevel.current_statistics().tasks_living


async def test_a_handlers_exception_reaches_only_its_own_reader(link):
    async with link() as (bad, bad_peer, _), link() as (good, good_peer, nursery):
        reading = Reading(nursery, good)
        await bad_peer.send(TextMessage("boom"))
        with pytest.raises(ZeroDivisionError):
            await bad.read_into(lambda message, binary: 1 / 0)
        await good_peer.send(TextMessage("fine"))
        await until(lambda: reading.messages)
        assert (reading.messages, reading.closed) == ([b"fine"], None)


async def test_a_flood_does_not_starve_another_socket(link):
    order = []
    async with link() as (loud, loud_peer, _), link() as (quiet, quiet_peer, nursery):
        flood = loud_peer.frame(BytesMessage(bytes(200))) * 1000
        nursery.start_soon(loud_peer.stream.send_all, flood)
        await quiet_peer.send(TextMessage("quiet"))
        await trio.testing.wait_all_tasks_blocked(0.01)
        async with background() as readers:
            for sock in (loud, quiet):
                readers.start_soon(sock.read_into, lambda message, binary: order.append(message))
            await until(lambda: len(order) == 1001)
    assert order.index(b"quiet") < 300


async def test_an_urgent_socket_does_not_wait_for_a_long_round():
    pairs, order = [socket.socketpair() for _ in range(201)], []

    def on_ready(number, now):
        order.append(number)
        pairs[number][0].recv(1)
        if len(order) == 1:
            pairs[0][1].send(b"!")

    async with background() as nursery:
        for number, (near, _) in enumerate(pairs):
            nursery.start_soon(partial(watch, near, partial(on_ready, number), urgent=not number))
        await trio.testing.wait_all_tasks_blocked()
        for _, far in pairs[1:]:
            far.send(b".")
        await until(lambda: len(order) == len(pairs))
    for pair in pairs:
        for end in pair:
            end.close()
    assert order.index(0) <= 64


async def test_a_long_round_lets_tasks_run_and_skips_the_sockets_that_they_stop_watching(monkeypatch):
    monkeypatch.setattr("brisvox.net._poller._SHARE", 0)  # or a slow machine could make the first turn the only one
    pairs, read, began = [socket.socketpair() for _ in range(200)], [], trio.Event()

    def on_ready(sock, now):
        read.append(sock.recv(1))
        time.sleep(0.0002)
        began.set()

    async with background() as nursery:
        for near, far in pairs:
            nursery.start_soon(watch, near, partial(on_ready, near))
            far.send(b".")
        await began.wait()
    for pair in pairs:
        for end in pair:
            end.close()
    assert len(read) < len(pairs)
    assert loop_load().take_longest_round() >= 0.0002 * len(read)
    assert loop_load().take_longest_round() == 0


async def test_a_stream_of_short_rounds_holds_up_no_task_timer_or_socket_of_trios(monkeypatch):
    monkeypatch.setattr(LoopLoad, "sample", lambda self, now: None)
    monkeypatch.setattr("brisvox.net._poller._DENSE", 60)
    loop_load().busy = True
    woken, rounds = trio.Event(), []

    def on_ready(now):
        rounds.append(now)  # it reads nothing, so there is always another round
        if len(rounds) == 100:
            woken.set()

    async def rounds_after_waking():
        await woken.wait()
        late.append(len(rounds) - 100)

    near, far = socket.socketpair()
    ours, theirs = trio.socket.socketpair()
    late = []
    with near, far, ours, theirs:
        far.send(b".")
        async with background() as nursery:
            nursery.start_soon(rounds_after_waking)
            await trio.testing.wait_all_tasks_blocked()
            nursery.start_soon(watch, near, on_ready)
            await woken.wait()
            await trio.sleep(0.01)
            nursery.start_soon(theirs.send, b"!")
            assert await ours.recv(1) == b"!"
    assert late == [0]


@pytest.mark.parametrize("ended_by", ["time", "sending", "a full read"])
async def test_reading_later_loses_nothing_and_ends_with(ended_by, monkeypatch):
    monkeypatch.setattr("brisvox.net._poller.PAUSE", 0.2 if ended_by == "time" else 600)
    sizes = [20_000, 20_000] if ended_by == "a full read" else [200]
    got = []

    def on_message(message, binary):
        got.append(message)
        sock.read_later()

    async with raw_link("driver", "client") as (sock, peer, _), background() as nursery:
        await peer.stream.send_all(b"".join(peer.frame(BytesMessage(bytes(size))) for size in sizes))
        nursery.start_soon(sock.read_into, on_message)
        await until(lambda: len(got) == len(sizes))
        if ended_by != "a full read":
            await peer.send(TextMessage("later"))
            await trio.testing.wait_all_tasks_blocked()
            assert len(got) == 1 or ended_by == "time"
            if ended_by == "sending":
                sock.send(b"hello")
            await until(lambda: got[-1] == b"later")


async def test_real_sockets_sample_the_loops_load(monkeypatch):
    samples = []
    monkeypatch.setattr(LoopLoad, "sample", lambda self, now: samples.append(self))
    async with raw_link("driver", "client") as (sock, peer, _):
        await peer.send(TextMessage("audio"))
        await sock.receive()
    assert samples


async def test_the_kernel_is_told_to_send_at_once():
    async with raw_link("driver", "tls") as (sock, _, _):
        assert sock._sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


async def test_the_poller_goes_with_its_last_reader():
    async with raw_link("driver", "client") as (sock, _, _):
        await trio.testing.wait_all_tasks_blocked()
        before = footprint()
        with trio.move_on_after(0.01):
            await sock.read_into(print)
        assert footprint() == before


@pytest.mark.parametrize("server", DIALERS)
async def test_cancellation_at_any_step_leaves_no_task_or_descriptor(dial, server, nursery):
    url = f"ws://{HOST}:{await serve(nursery, server, echo)}"

    async def talk():
        async with dial(url, {}) as sock:
            sock.send(b"hello")
            await sock.receive()
            await sock.read_into(print)

    await trio.testing.wait_all_tasks_blocked()
    gc.collect()
    before = footprint()
    for steps in range(40):
        async with background() as call:
            call.start_soon(talk)
            for _ in range(steps):
                await trio.lowlevel.checkpoint()
    await until(lambda: footprint() == before)


async def test_a_refused_connection_leaves_no_task_or_descriptor(dial, nursery):
    port = await listen(nursery, lambda stream: stream.receive_some())
    await trio.testing.wait_all_tasks_blocked()
    gc.collect()
    before = footprint()
    with pytest.raises(ConnectFailed):
        async with dial(f"ws://{HOST}:{port}", {}):
            pass
    await until(lambda: footprint() == before)


async def test_the_applications_exception_leaves_a_dialer_unchanged(dial, nursery):
    error = OSError("the application's own")
    with pytest.raises(OSError, match="own") as caught:
        async with dial(f"ws://{HOST}:{await serve(nursery, 'driver', echo)}", {}):
            raise error
    assert caught.value is error


@pytest.mark.parametrize("late", [Ping(b"late"), BytesMessage(bytes(2000))], ids=["ping", "oversized"])
async def test_a_frame_during_our_close_does_not_stop_an_applications_own_server(nursery, late):
    async def call(request):
        sock = as_socket(await request.accept())
        sock.send((await sock.receive())[0])
        await sock.aclose()

    start = partial(trio_websocket.serve_websocket, call, HOST, 0, None, max_message_size=1000)
    port = (await nursery.start(start)).port
    rude, other = await RawPeer.connect(port), await RawPeer.connect(port)
    async with rude.stream, other.stream:
        frame = rude.frame(late)
        await rude.send(TextMessage("bye"))
        assert await rude.next() == "bye"
        close = await rude.next()
        await rude.stream.send_all(frame + rude.frame(close.response()))
        assert await rude.stream.receive_some() == b""
        await other.send(TextMessage("still up"))
        assert await other.next() == "still up"


@pytest.mark.parametrize("nonsense", [b"", b"\x16\x03\x01 not HTTP\r\n\r\n", b"POST / HTTP/1.1\r\nHost: x\r\n\r\n"])
async def test_the_guarded_server_outlives_a_bad_handshake(nursery, nonsense):
    async def call(request):
        connection = await request.accept()
        await connection.send_message("up")
        await connection.get_message()

    port = (await nursery.start(serve_trio_websocket, call, HOST, 0)).port
    async with await trio.open_tcp_stream(HOST, port) as stream:
        await stream.send_all(nonsense)
        await stream.send_eof()
        with suppress(trio.BrokenResourceError):
            async for _ in stream:
                pass
    peer = await RawPeer.connect(port)
    async with peer.stream:
        assert await peer.next() == "up"
