"""Endpoints on loopback: TCP, TLS and SRTP, connections' limits, and workers."""

import logging
import os
import subprocess
import sys
from collections import Counter
from contextlib import AsyncExitStack, suppress
from functools import partial

import attrs
import pytest
import trio

from brisvox.errors import ConfigError
from brisvox.transports.sip import SipSettings, Trunk, _connections, open_sip_endpoint, open_sip_sockets, open_workers
from tests.call.kit import until
from tests.sip.kit import Line
from tests.sip.phone import Sip

LOOPBACK = "127.0.0.1"
SERVER = SipSettings(port=0, trunks={"peer": Trunk(addresses=[LOOPBACK])})


def client_of(port, **trunk):
    return open_sip_endpoint(SipSettings(port=0, trunks={"out": Trunk(server=f"{LOOPBACK}:{port}", **trunk)}))


def request(method, call_id, to_tag=""):
    lines = [f"{method} sip:a@b SIP/2.0", "Via: SIP/2.0/TCP 127.0.0.1:9;branch=z9hG4bK1", "From: <sip:c@d>;tag=1"]
    lines += [f"To: <sip:a@b>{to_tag}", f"Call-ID: {call_id}", f"CSeq: 1 {method}", "Contact: <sip:c@127.0.0.1:9>"]
    return "\r\n".join([*lines, "Content-Length: 0", "", ""]).encode()


async def is_closed(stream):
    with trio.fail_after(10), suppress(trio.BrokenResourceError):
        return not await stream.receive_some()
    return True


@pytest.mark.parametrize("protocol", ["udp", "tcp", "tls"])
async def test_a_call_between_two_endpoints_leaves_no_descriptor(tls, protocol, caplog):
    caplog.set_level(logging.DEBUG)
    line, (authority, certificate) = Line(), tls
    before = len(os.listdir("/dev/fd"))
    async with (
        open_sip_endpoint(attrs.evolve(SERVER, **certificate), line) as server,
        client_of(
            server.tls_port if protocol == "tls" else server.port, protocol=protocol, ca_file=authority
        ) as client,
    ):
        transport = (await client.dial("+15550100")).transport
        transport.send_audio(bytes(range(160)))
        await until(lambda: bytes(range(160)) in line.sound, within=10)
        assert (line.transport._media._decrypt is not None) == (protocol == "tls")
        await line.transport.aclose()
        await until(lambda: transport.ended, within=10)

    assert len(os.listdir("/dev/fd")) == before
    assert "inline:" not in caplog.text


async def test_a_certificate_is_verified_by_default(tls):
    async with open_sip_endpoint(attrs.evolve(SERVER, **tls[1]), Line()) as server:
        async with client_of(server.tls_port, protocol="tls") as client:
            result = await client.dial("+15550100")
        assert (result.outcome, "not trusted" in result.detail, server.calls) == ("failed", True, 0)


async def test_a_stream_is_framed_pinged_and_closed_when_it_cannot_be_read():
    async with open_sip_endpoint(SERVER, Line()) as server, await trio.open_tcp_stream(LOOPBACK, server.port) as stream:
        await stream.send_all(b"\r\n\r\n")
        assert await stream.receive_some() == b"\r\n"
        for byte in request("OPTIONS", "a"):
            await stream.send_all(bytes([byte]))
        assert Sip(await stream.receive_some()).status == 200
        await stream.send_all(b"INVITE sip:a@b SIP/2.0\r\nl: 99999\r\n\r\n")
        assert await is_closed(stream)


async def test_a_strangers_connection_is_closed_at_once_or_unless_it_proves_itself(password, monkeypatch):
    async with (
        open_sip_endpoint(SipSettings(port=0), Line()) as server,
        await trio.open_tcp_stream(LOOPBACK, server.port) as stream,
    ):
        assert await is_closed(stream)

    monkeypatch.setattr(_connections, "MAX_UNPROVEN", 1)
    login = {"username": "pbx", "password_env": "TRUNK_PASSWORD"}
    async with (
        open_sip_endpoint(SipSettings(port=0, trunks={"pbx": Trunk(challenge=True, **login)}), Line()) as server,
        client_of(server.port, protocol="tcp", **login) as client,
    ):
        assert (await client.dial("+15550100")).outcome == "answered"
        async with (
            await trio.open_tcp_stream(LOOPBACK, server.port) as first,
            await trio.open_tcp_stream(LOOPBACK, server.port),
        ):
            assert await is_closed(first)
            assert len(server._stack.network._connections._open) == 2


async def test_a_port_in_use_a_bad_certificate_and_no_media_port_are_explained():
    async with open_sip_endpoint(SERVER) as other:
        for changes, problem in ({"port": other.port}, "in use"), ({"certificate": __file__}, "PEM"):
            with pytest.raises(ConfigError, match=problem):
                await open_sip_endpoint(attrs.evolve(SERVER, **changes)).__aenter__()

    with trio.socket.socket(type=trio.socket.SOCK_DGRAM) as taken:
        for port in range(20002, 21000, 2):
            with suppress(OSError):
                await taken.bind((LOOPBACK, port))
                break
        narrow, refusals = attrs.evolve(SERVER, rtp_port_min=port, rtp_port_max=port), []
        async with (
            open_sip_endpoint(narrow, Line(), on_refusal=refusals.append) as server,
            client_of(server.port) as client,
        ):
            assert (await client.dial("+15550100")).status == 503
            assert "no RTP port is free" in (await server.dial(f"sip:a@{LOOPBACK}:{client.port}")).detail
    assert [each.reason for each in refusals] == ["ports"]


@pytest.mark.parametrize("protocol", ["udp", "tcp"])
async def test_workers_share_the_calls_of_one_peer_and_each_call_stays_with_one(protocol, password):
    login = {"username": "pbx", "password_env": "TRUNK_PASSWORD"}
    settings, lines = SipSettings(port=0, trunks={"pbx": Trunk(challenge=True, **login)}), [Line(), Line(), Line()]
    async with AsyncExitStack() as stack:
        sockets, workers = stack.enter_context(open_sip_sockets(settings)), stack.enter_context(open_workers(3))
        start = partial(open_sip_endpoint, settings, sockets=sockets)
        servers = [await stack.enter_async_context(start(lines[each.index], worker=each)) for each in workers]
        client = await stack.enter_async_context(client_of(servers[0].port, protocol=protocol, **login))

        calls = []
        while not all(line.transports for line in lines):
            calls.append((await client.dial("+15550100")).transport)
        answered = [each for line in lines for each in line.transports]
        assert Counter(each.caller.carrier_call_id for each in answered) == Counter(
            each.caller.carrier_call_id for each in calls
        )
        async with trio.open_nursery() as nursery:
            for transport in [
                *calls[:1],
                *(each for each in answered if each.caller.carrier_call_id != calls[0].caller.carrier_call_id),
            ]:
                nursery.start_soon(transport.aclose)
        await until(lambda: not client.calls and not any(each.calls for each in servers), within=10)

        peer = await stack.enter_async_context(open_sip_endpoint(SERVER, Line()))
        for server in servers:
            assert (await server.dial(f"sip:a@{LOOPBACK}:{peer.port};transport={protocol}")).outcome == "answered"


_WORKER = """
import socket, sys, trio
from brisvox.transports.sip import *

async def main(index, server, udp, tcp, *descriptors):
    async def ring(transport):
        print(transport.caller.carrier_call_id, flush=True)
        await trio.sleep_forever()

    trunk = Trunk(addresses=["127.0.0.1"], server=f"127.0.0.1:{server}", username=f"w{index}", register=True)
    sockets = SipSockets(socket.socket(fileno=udp), socket.socket(fileno=tcp))
    worker = Worker.inherit(index, descriptors)
    async with open_sip_endpoint(SipSettings(trunks={"t": trunk}), ring, sockets=sockets, worker=worker):
        await trio.sleep(60)

trio.run(main, *map(int, sys.argv[1:]))
"""


async def test_with_worker_processes_repeats_and_cancels_reach_the_call_and_one_registers():
    async def receive_until(done):
        while not done():
            seen.append(Sip(await peer.recv(9000)))

    def ids(status):
        return {each["Call-ID"] for each in seen if each.status == status}

    async def send_thrice(method, status):
        for call_id in [*calls] * 3:
            await peer.sendto(request(method, call_id), sockets.udp.getsockname())
        await receive_until(lambda: ids(status) == calls)

    async def collect(child, output):
        async for data in child.stdout:
            output += data

    def rung():
        return b" ".join(outputs).decode().split()

    seen, children, calls = [], [], {f"call-{number}" for number in range(12)}
    outputs = bytearray(), bytearray()
    with open_sip_sockets(SERVER) as sockets, open_workers(2) as workers, trio.socket.socket(type=2) as peer:
        await peer.bind((LOOPBACK, 0))
        try:
            for worker in workers:
                inherited = [sockets.udp.fileno(), sockets.tcp.fileno(), *worker.descriptors]
                command = [sys.executable, "-c", _WORKER, *map(str, [worker.index, peer.getsockname()[1], *inherited])]
                children.append(await trio.lowlevel.open_process(command, pass_fds=inherited, stdout=subprocess.PIPE))
            with trio.fail_after(30):
                async with trio.open_nursery() as nursery:
                    for child, output in zip(children, outputs, strict=True):
                        nursery.start_soon(collect, child, output)
                    await send_thrice("INVITE", 180)
                    await until(lambda: len(rung()) >= len(calls))  # a handler may start after its call's last response
                    await send_thrice("CANCEL", 487)
                    await receive_until(lambda: any(each.method == "REGISTER" for each in seen))
                    for child in children:
                        child.kill()
        finally:
            for child in children:
                child.kill()
                await child.wait()
                await child.stdout.aclose()

    assert sorted(rung()) == sorted(calls)
    assert not ids(481)
    assert {each["To"].split("@")[0] for each in seen if each.method == "REGISTER"} == {"<sip:w0"}
