"""Dialling and accepting: TLS, proxies, refusals, and what errors may say."""

import base64
import logging
import socket
import subprocess
import sys
import traceback
from contextlib import suppress
from functools import partial

import pytest
import trio
from wsproto import Connection, ConnectionType, events

from brisvox.net._adopt import as_socket
from brisvox.net._socket import ConnectFailed
from brisvox.net._tls import tls_context
from brisvox.net._websocket import accept_websocket
from brisvox.net.trio_ws import serve_trio_websocket
from tests.net.peers import (
    HOST,
    RawPeer,
    authority,
    client_context,
    listen,
    read_head,
    server_context,
)

KEY = "sk-" + "secret"  # in two parts, as tracebacks quote source lines
HEADERS = {"Authorization": f"Bearer {KEY}"}


async def failure(dial, url, headers=HEADERS, **options):
    with pytest.raises(ConnectFailed) as caught:
        async with dial(f"{url}/v1?key={KEY}", headers, **options):
            pass
    assert KEY not in "".join(traceback.format_exception(caught.value))
    return caught.value


async def greet(stream, requests=None):
    """Accept, with a first message in the same write as the response."""
    peer = await RawPeer.accept(stream, then=[events.TextMessage("hello")])
    if requests is not None:
        requests.append(peer.request)
    if close := await peer.next():
        await peer.send(close.response())


async def answer(response, stream):
    await read_head(stream)
    await stream.send_all(response)


async def test_a_verified_connection_carries_our_headers_and_logs_none(dial, nursery, caplog):
    caplog.set_level(logging.DEBUG)
    requests = []
    port = await listen(nursery, partial(greet, requests=requests), server_context())
    async with dial(f"wss://{HOST}:{port}/v1?key={KEY}", HEADERS, ssl_context=client_context()) as sock:
        assert await sock.receive() == (b"hello", False)
    (request,) = requests
    assert (request.host, request.target, request.extensions) == (f"{HOST}:{port}", f"/v1?key={KEY}", [])
    assert dict(request.extra_headers)[b"authorization"] == f"Bearer {KEY}".encode()
    assert KEY not in caplog.text


async def test_the_shared_context_trusts_ssl_cert_file(dial, nursery, monkeypatch):
    port = await listen(nursery, greet, server_context())
    with authority().cert_pem.tempfile() as path:
        monkeypatch.setenv("SSL_CERT_FILE", path)
        async with dial(f"wss://{HOST}:{port}", {}) as sock:
            assert await sock.receive() == (b"hello", False)
        assert tls_context() is tls_context()


async def test_an_unknown_authority_is_refused_for_good(dial, nursery):
    error = await failure(dial, f"wss://{HOST}:{await listen(nursery, greet, server_context())}")
    assert error.permanent
    assert "SSL_CERT_FILE" in str(error)


async def test_another_hosts_certificate_is_refused_for_good(dial, nursery):
    port = await listen(nursery, greet, server_context("other.test"))
    error = await failure(dial, f"wss://{HOST}:{port}", ssl_context=client_context())
    assert error.permanent
    assert "mismatch" in str(error)


@pytest.mark.parametrize(
    ("response", "status"),
    [
        (b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 9\r\n\r\n" + KEY.encode(), 401),
        (b"HTTP/1.1 302 Found\r\nLocation: /?key=" + KEY.encode() + b"\r\nContent-Length: 0\r\n\r\n", 302),
        (b"HTTP/1.0 503 Busy\r\n\r\n", 503),
        (b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Accept: no\r\n\r\n", None),
        (KEY.encode() + b"\r\n\r\n", None),
        (b"", None),
    ],
)
async def test_a_refused_upgrade_gives_its_status(dial, nursery, response, status):
    error = await failure(dial, f"ws://{HOST}:{await listen(nursery, partial(answer, response))}")
    assert (error.status, error.permanent) == (status, False)


async def test_a_closed_port_may_be_tried_again(dial):
    with socket.socket() as unheard:
        unheard.bind((HOST, 0))
        error = await failure(dial, f"ws://{HOST}:{unheard.getsockname()[1]}")
    assert not error.permanent
    assert "refused" in str(error)


async def test_a_hang_up_during_the_tls_handshake_may_be_tried_again(dial, nursery):
    port = await listen(nursery, lambda stream: stream.receive_some())
    assert not (await failure(dial, f"wss://{HOST}:{port}", ssl_context=client_context())).permanent


async def test_a_silent_server_is_given_up_on(dial, nursery, monkeypatch):
    monkeypatch.setattr("brisvox.net._dial.OPEN_TIMEOUT", 0.05)
    port = await listen(nursery, lambda stream: trio.Event().wait())
    assert "no answer" in str(await failure(dial, f"ws://{HOST}:{port}"))


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        ("http://{address}", {}),
        ("ws://{address}x", {}),
        ("ws://{address}/a b", {}),
        ("ws://user:" + KEY + "@{address}", {}),
        ("ws://{address}", {"Authorization": KEY + "\n"}),
        ("ws://{address}", {"Authorization": KEY + "\r\nX-Injected: 1"}),
        ("ws://{address}", {KEY + ": x": "y"}),
    ],
)
async def test_a_bad_url_or_header_is_refused_for_good(dial, nursery, url, headers):
    port = await listen(nursery, greet)
    assert (await failure(dial, url.format(address=f"{HOST}:{port}"), headers)).permanent


async def start_proxy(nursery, port, heads):
    """A CONNECT proxy for the user ``al`` with the password ``p@ss``. Every tunnel leads to ``port``."""

    async def pipe(source, sink):
        with suppress(trio.BrokenResourceError):
            async for data in source:
                await sink.send_all(data)
            await sink.send_eof()

    async def tunnel(stream):
        heads.append(await read_head(stream))
        if b"Proxy-Authorization: Basic " + base64.b64encode(b"al:p@ss") not in heads[-1]:
            await stream.send_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return
        async with await trio.open_tcp_stream(HOST, port) as onward, trio.open_nursery() as pipes:
            await stream.send_all(b"HTTP/1.0 200 Connection established\r\n\r\n")
            pipes.start_soon(pipe, stream, onward)
            pipes.start_soon(pipe, onward, stream)

    return await listen(nursery, tunnel)


@pytest.mark.parametrize(("no_proxy", "tunnels"), [("", 1), ("other.test", 1), (f"other.test, {HOST}", 0), ("*", 0)])
async def test_https_proxy_is_used_unless_no_proxy_names_the_host(dial, nursery, monkeypatch, no_proxy, tunnels):
    port, heads = await listen(nursery, greet, server_context()), []
    monkeypatch.setenv("HTTPS_PROXY", f"http://al:p%40ss@{HOST}:{await start_proxy(nursery, port, heads)}")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    async with dial(f"wss://{HOST}:{port}/?key={KEY}", HEADERS, ssl_context=client_context()) as sock:
        assert await sock.receive() == (b"hello", False)
    assert [head.split()[:2] for head in heads] == [[b"CONNECT", f"{HOST}:{port}".encode()]] * tunnels
    assert KEY.encode() not in b"".join(heads)


@pytest.mark.parametrize(("scheme", "says"), [("http://", "407"), ("", "407"), ("socks5://", "must look like")])
async def test_a_proxy_that_cannot_be_used_is_named_without_its_password(dial, nursery, monkeypatch, scheme, says):
    port = await listen(nursery, greet, server_context())
    monkeypatch.setenv("https_proxy", f"{scheme}al:{KEY}@{HOST}:{await start_proxy(nursery, port, [])}")
    error = await failure(dial, f"wss://{HOST}:{port}", ssl_context=client_context())
    assert (error.permanent, error.status) == (True, None)
    assert says in str(error)


UPGRADE = (
    b"GET / HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n"
)


def stream_pair():
    return map(trio.SocketStream, trio.socket.socketpair())


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (UPGRADE.replace(b"13", b"8"), 400),
        (UPGRADE.replace(b"AAAA", b"", 1), 400),
        (UPGRADE.replace(b"GET", b"POST"), 405),
        (UPGRADE.replace(b"Host: x", b"Content-Length: 5"), 400),
        (UPGRADE.replace(b"Host: x", b"Host: " + b"x" * 9000), 400),
        (b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", 426),
        (UPGRADE[:-2], 400),
    ],
    ids=["version", "key", "method", "body", "long", "plain", "unfinished"],
)
async def test_a_bad_handshake_is_answered_and_closed(head, status):
    ours, theirs = stream_pair()
    with pytest.raises(ConnectFailed) as caught:
        await accept_websocket(ours, head, max_message=100)
    async with theirs:
        assert b"".join([data async for data in theirs]).startswith(b"HTTP/1.1 %d" % status)
    assert caught.value.status == status


async def test_a_peer_that_left_during_the_handshake_is_a_failed_connection():
    ours, theirs = stream_pair()
    await theirs.aclose()
    with pytest.raises(ConnectFailed, match="left"):
        await accept_websocket(ours, UPGRADE, max_message=100)


async def test_frames_read_along_with_the_request_are_kept_and_compression_is_declined():
    ours, theirs = stream_pair()
    frames = Connection(ConnectionType.CLIENT)
    early = frames.send(events.Ping()) + frames.send(events.TextMessage("early"))
    sock = await accept_websocket(ours, UPGRADE + early, max_message=100)
    await ours.aclose()  # the server may close the stream that it gave away
    assert await sock.receive() == (b"early", False)
    async with theirs:
        response = await read_head(theirs)
    await sock.aclose()
    assert response.startswith(b"HTTP/1.1 101")
    assert b"deflate" not in response


async def test_the_guarded_server_speaks_tls(dial, nursery):
    async def hello(request):
        await (await request.accept()).send_message(request.path)

    server = await nursery.start(partial(serve_trio_websocket, hello, HOST, 0, ssl_context=server_context()))
    async with dial(f"wss://{HOST}:{server.port}/path", {}, ssl_context=client_context()) as sock:
        assert await sock.receive() == (b"/path", False)


def test_something_else_is_not_taken_for_a_socket():
    with pytest.raises(TypeError, match="accept"):
        as_socket(object())


def test_the_default_path_never_imports_trio_websocket():
    program = """
import sys, trio
from brisvox.net import _adopt as adopt
from brisvox.net import _memory as memory
from brisvox.net import _websocket as websocket
async def main():
    sock, _ = memory.socket_pair()
    assert adopt.as_socket(sock) is sock
trio.run(main)
assert not {"trio_websocket", "wsproto", "asyncio"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
