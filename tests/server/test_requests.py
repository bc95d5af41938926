"""Requests that are too large, malformed or slow, and the plain routes."""

import errno
import socket
from contextlib import AsyncExitStack, ExitStack

import pytest
import trio
from trio_websocket import ConnectionClosed

from brisvox.net._http import MAX_REQUEST, Refused
from brisvox.server._handshakes import HandshakeLimiter
from tests.server.clients import (
    HOST,
    UPGRADE,
    connect,
    echoes,
    fetch,
    read_reply,
    send,
    start,
    twilio_stream,
    until,
    upgrade,
)

POST = b"POST /twilio/voice HTTP/1.1\r\nHost: x\r\n"
BAD_REQUESTS = {
    "long target": (b"GET /" + b"a" * 2 * MAX_REQUEST, 431),
    "long headers": (POST + b"Cookie: crumbs\r\n" * MAX_REQUEST, 431),
    "declared large": (POST + b"Content-Length: 1000000000\r\n\r\n", 413),
    "endless chunks": (POST + b"Transfer-Encoding: chunked\r\n\r\n" + b"4\r\nabcd\r\n" * MAX_REQUEST, 413),
    "many fields": (POST + b"Content-Length: 4000\r\n\r\n" + b"a=1&" * 1000, 413),
    "not http": (b"\x16\x03\x01\x02\x00\x01\x00", 400),
    "no host": (b"GET / HTTP/1.1\r\n\r\n", 400),
    "negative length": (POST + b"Content-Length: -1\r\n\r\n", 400),
    "two lengths": (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
    "bad chunk": (POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
    "no upgrade": (b"GET /twilio HTTP/1.1\r\nHost: x\r\n\r\n", 400),
    "no key": (b"GET /twilio HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n", 400),
    "broken host": (b"GET /browser HTTP/1.1\r\nHost: [\xff\r\n\r\n", 403),
    "outside the page": (b"GET /../core.py HTTP/1.1\r\nHost: x\r\n\r\n", 404),
    "wrong method": (b"DELETE / HTTP/1.1\r\nHost: x\r\n\r\n", 404),
}


@pytest.mark.parametrize("name", BAD_REQUESTS)
async def test_a_bad_request_is_refused_and_a_running_call_goes_on(nursery, name, caplog):
    data, status = BAD_REQUESTS[name]
    server = await start(nursery, auth=False)
    async with twilio_stream(server.port) as call:
        reply = await send(server.port, data)

        assert reply.status == status
        assert reply.text.strip()
        assert await echoes(call)
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize("sent", [b"", b"GET / HT", POST + b"Content-Length: 9\r\n\r\nhalf"])
async def test_a_slow_request_is_refused(nursery, sent):
    server = await start(nursery, handshake_timeout=0.1)
    reply = await send(server.port, sent)

    assert (reply.status, "handshake_timeout" in reply.text) == (408, True)


async def test_a_stream_that_never_starts_gives_up_its_place(nursery):
    server = await start(nursery, auth=False, handshake_timeout=0.5)
    lines = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
    async with await trio.open_tcp_stream(HOST, server.port) as stream:
        await stream.send_all(f"GET /twilio HTTP/1.1\r\nHost: x\r\n{lines}\r\n".encode())
        assert (await read_reply(stream)).status == 101
        await until(lambda: server.samples()["refusals"] == {"no_start": 1})
    assert server.calls == 0


async def test_an_oversized_message_ends_only_its_own_call(nursery):
    server = await start(nursery, auth=False)
    async with twilio_stream(server.port) as call, twilio_stream(server.port) as offender:
        await offender.send_message("x" * 70_000)
        with pytest.raises(ConnectionClosed) as closed:
            await offender.get_message()

        assert closed.value.reason.code == 1009
        assert await echoes(call)


async def test_idle_connections_cannot_lock_callers_out(nursery):
    server = await start(nursery, auth=False, max_handshakes=8, handshake_timeout=60)
    async with twilio_stream(server.port) as running, AsyncExitStack() as stack:
        idle = [await stack.enter_async_context(await trio.open_tcp_stream(HOST, server.port)) for _ in range(40)]
        assert (await read_reply(idle[0])).status == 503
        await until(lambda: server.samples()["refusals"] == {"crowded": 32})

        async with twilio_stream(server.port) as new:
            assert await echoes(new)
        assert await echoes(running)


async def test_the_address_with_the_most_connections_makes_way(nursery, autojump_clock):
    handshakes, outcomes = HandshakeLimiter(3, timeout=5), []

    async def linger(address):
        try:
            with handshakes.slot(address):
                await trio.sleep_forever()
        except Refused as refusal:
            outcomes.append((address, refusal.kind))

    for address in ["caller"] + ["flood"] * 5:
        nursery.start_soon(linger, address)
        await trio.sleep(0.1)
    await trio.sleep(10)

    assert outcomes == [("flood", "crowded")] * 3 + [("caller", "slow")] + [("flood", "slow")] * 2
    assert handshakes.count == 0


async def test_the_server_outlives_a_shortage_of_descriptors(nursery, monkeypatch):
    server = await start(nursery, auth=False)

    def accept(_):
        raise OSError(errno.EMFILE, "Too many open files")

    async with twilio_stream(server.port) as call:
        with monkeypatch.context() as patch, ExitStack() as stack:
            patch.setattr(socket.socket, "accept", accept)
            stack.enter_context(socket.create_connection((HOST, server.port)))
            await until(lambda: server.samples()["refusals"].get("exhausted", 0) >= 2)
            assert await echoes(call)
        assert (await fetch(server.port, "/readyz")).status == 200


async def test_the_page_is_served_with_a_strict_policy(nursery):
    port = (await start(nursery)).port
    page, script, head = await fetch(port, "/"), await fetch(port, "/app.js"), await fetch(port, "/", method="HEAD")

    assert "app.js" in page.text
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    assert script.headers["content-type"].startswith("text/javascript")
    assert (head.headers, head.text) == (page.headers, "")


async def test_the_browser_can_be_turned_off_and_metrics_are_not_public(nursery):
    server = await start(nursery, browser=False, auth=False)

    for path in "/", "/app.js", "/browser", "/metrics":
        assert (await upgrade(server.port, path)).status == 404
    assert (server.metrics_port, server.audiosocket_port) == (None, None)


async def test_refusals_that_differ_only_in_a_number_are_logged_once(nursery, caplog):
    server = await start(nursery, auth=False)
    for code in range(4000, 4005):
        async with connect(server.port, "/twilio", {"event": "connected"}) as socket:
            await socket.aclose(code)
    await until(lambda: server.samples()["refusals"].get("no_start") == 5)

    assert caplog.text.count("before the call started") == 1
