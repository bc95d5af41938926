"""The kernel holds little for a stalled peer, also on a Python that lacks the constant for it."""

import socket
import sys

import pytest
import trio

from brisvox.net._stream import StreamDriver
from tests.net.peers import HOST, listen

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the option's number is Linux's")


@pytest.fixture(autouse=True)
def _hide_the_constant(monkeypatch):
    for module in socket, trio.socket:
        monkeypatch.delattr(module, "TCP_NOTSENT_LOWAT", raising=False)


def unsent_limit(end):
    return getattr(end, "transport_stream", end).getsockopt(socket.IPPROTO_TCP, 25)


async def test_every_kind_of_websocket_is_limited(link):
    async with link() as (sock, _, _):
        assert unsent_limit(getattr(sock, "_sock", None) or sock._connection._stream) == 16 * 1024


async def test_a_plain_stream_is_limited(nursery):
    async with await trio.open_tcp_stream(HOST, await listen(nursery, lambda _: trio.Event().wait())) as stream:
        assert unsent_limit(stream) != 16 * 1024
        StreamDriver(stream)
        assert unsent_limit(stream) == 16 * 1024
