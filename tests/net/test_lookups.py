"""Host names, with a resolver that is slow or broken, and with Trio's default threads all taken."""

import socket
import threading
from functools import partial

import pytest
import trio

from brisvox import ProviderError, TransportError
from brisvox.net import ConnectFailed, _resolver as resolver, _tcp as tcp
from brisvox.providers.local import ChatEndpoint, ChatRequest
from brisvox.transports._rest import Resource
from tests.net.peers import HOST, RawPeer, listen, read_head
from tests.server.clients import until


class FakeResolver:
    """Stands in for the system's. Every name is loopback, and one in ``slow`` hangs until ``answer`` is set."""

    def __init__(self, numeric):
        self.asked, self.slow, self.addresses, self.broken = [], set(), [HOST], False
        self.answer = threading.Event()
        self._numeric = numeric

    def __call__(self, host, port, family=0, type=0, proto=0, flags=0):
        if flags & socket.AI_NUMERICHOST:
            return self._numeric(host, port, family, type, proto, flags)
        self.asked.append(host)
        if host in self.slow:
            self.answer.wait(60)
        if self.broken:
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return [self._numeric(each, port, 0, type, 0, socket.AI_NUMERICHOST)[0] for each in self.addresses]


@pytest.fixture
def dns(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", fake := FakeResolver(socket.getaddrinfo))
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
    yield fake
    fake.answer.set()


@pytest.fixture
async def port(nursery):
    async def accept(stream):
        peer = await RawPeer.accept(stream)
        if close := await peer.next():
            await peer.send(close.response())

    return await listen(nursery, accept)


@pytest.fixture
async def no_default_threads():
    limiter = trio.to_thread.current_default_thread_limiter()
    while limiter.available_tokens:
        limiter.acquire_on_behalf_of_nowait(object())


async def connects(dial, url):
    with trio.fail_after(20):
        async with dial(url, {}):
            return True


async def test_a_tool_that_holds_every_default_thread_stops_no_connection(dial, dns, port, no_default_threads):
    assert await connects(dial, f"ws://provider.test:{port}")


@pytest.mark.parametrize("by_proxy", [False, True])
async def test_nor_any_request_to_a_carrier(dns, nursery, no_default_threads, by_proxy, monkeypatch):
    async def accept(stream):
        await read_head(stream)
        await stream.send_all(b"HTTP/1.1 204 No Content\r\n\r\n")

    port = await listen(nursery, accept)
    if by_proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://proxy.test:{port}")
    post = partial(Resource(url=f"http://carrier.test:{port}", authorization="a", content_type="b").post, "/", b"")

    await post()
    assert dns.asked == ["proxy.test" if by_proxy else "carrier.test"]


async def test_nor_any_request_to_a_chat_endpoint(dns, nursery, no_default_threads):
    async def refuse(stream):
        await stream.send_all(b"HTTP/1.1 402 Payment Required\r\nContent-Length: 0\r\n\r\n")
        async for _ in stream:
            pass

    endpoint = ChatEndpoint(f"http://chat.test:{await listen(nursery, refuse)}")
    await endpoint.prepare()

    with pytest.raises(ProviderError, match="HTTP 402"):
        await endpoint.respond(ChatRequest(instructions="Help.", entries=()), print)


async def test_an_unknown_host_is_a_failure_that_may_pass(dial, dns, port):
    dns.broken = True
    with pytest.raises(ConnectFailed, match="name resolution") as failed:
        await connects(dial, f"ws://provider.test:{port}")
    assert not failed.value.permanent
    with pytest.raises(TransportError, match="ConnectError"):
        await Resource(url=f"http://carrier.test:{port}", authorization="a", content_type="b").post("/", b"")

    dns.broken = False
    assert await connects(dial, f"ws://provider.test:{port}")


async def test_calls_share_a_slow_look_up_which_outlives_its_first_caller_and_delays_no_other_host(dns, port, dial):
    dns.slow.add("slow.test")
    found = []

    async def look_up():
        found.append(await resolver.resolve("slow.test"))

    async with trio.open_nursery() as first:
        first.start_soon(look_up)
        await until(lambda: dns.asked)
        first.cancel_scope.cancel()
    async with trio.open_nursery() as callers:
        for _ in range(100):
            callers.start_soon(look_up)
        assert await connects(dial, f"ws://other.test:{port}")
        dns.answer.set()

    assert found == [[HOST]] * 100
    assert dns.asked == ["slow.test", "other.test"]


@pytest.mark.parametrize("fault", ["slow", "broken"])
async def test_a_host_that_resolved_before_is_reached_without_the_resolver(dns, port, dial, fault, monkeypatch):
    monkeypatch.setattr(resolver, "PATIENCE", 0.01)
    url = f"ws://provider.test:{port}"
    await connects(dial, url)
    dns.slow = {"provider.test"} if fault == "slow" else set()
    dns.broken = fault == "broken"

    assert await connects(dial, url)


async def test_a_new_address_is_used_at_once_and_an_old_one_for_an_hour(dns, mock_clock):
    await resolver.resolve("provider.test")
    dns.addresses = ["127.0.0.2"]
    assert await resolver.resolve("provider.test") == ["127.0.0.2"]

    dns.broken = True
    mock_clock.jump(3599)
    assert await resolver.resolve("provider.test") == ["127.0.0.2"]
    mock_clock.jump(2)
    with pytest.raises(OSError, match="name resolution"):
        await resolver.resolve("provider.test")


async def test_look_ups_that_hang_time_out_and_take_few_threads(dns, autojump_clock):
    autojump_clock.autojump_threshold = 0.01
    dns.slow.add("provider.test")
    for _ in range(8):
        with pytest.raises(OSError, match="not resolved in 30 s"):
            await resolver.resolve("provider.test")
    autojump_clock.autojump_threshold = float("inf")
    assert len(dns.asked) <= 4

    dns.answer.set()
    assert await resolver.resolve("provider.test") == [HOST]


async def test_an_address_that_hangs_or_refuses_gives_way_to_the_next(dns, port, dial, monkeypatch):
    dns.addresses = ["127.0.0.2", "127.0.0.3", "::1", HOST]
    real, tried = trio.open_tcp_stream, []

    async def open_tcp_stream(address, port):
        tried.append(address)
        if address == "127.0.0.2":
            await trio.sleep_forever()
        if address != HOST:
            raise ConnectionRefusedError
        return await real(address, port)

    monkeypatch.setattr(trio, "open_tcp_stream", open_tcp_stream)
    monkeypatch.setattr(tcp, "_NEXT_ADDRESS_AFTER", 0.01)

    assert await connects(dial, f"ws://provider.test:{port}")
    assert tried == ["127.0.0.2", "::1", "127.0.0.3", HOST]


async def test_an_applications_own_resolver_is_used_and_left_in_place(dns):
    class Custom:
        async def getaddrinfo(self, *_):
            return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.9", 0))]

    trio.socket.set_custom_hostname_resolver(custom := Custom())

    assert await resolver.resolve("provider.test") == ["127.0.0.9"]
    assert trio.socket.set_custom_hostname_resolver(None) is custom
    assert dns.asked == []
