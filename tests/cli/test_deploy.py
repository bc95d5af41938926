"""Rolling restarts behind HAProxy, a killed worker, and overload."""

import gc
import os
import re
import shutil
import signal
import ssl
from collections import Counter
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import httpx2
import pytest
import trio
import trustme

from brisvox.net._socket import ConnectFailed
from brisvox.net._websocket import open_websocket
from brisvox.testing import FakeRealtime, Say, ScriptedCaller
from brisvox.testing._twilio import TwilioStream
from tests.cli.running import call, converse, free_port, run_process, run_server
from tests.server.clients import CALL, HOST, TWILIO_TOKEN, signed, until

pytestmark = pytest.mark.slow

ANSWER = "Here is a whole answer"
DEPLOY = Path(__file__).parents[2] / "docs/deploy.md"


@pytest.fixture(autouse=True)
def short_collections():
    """The callers play in this process. A pause to go through the whole test suite's objects would be a gap."""
    gc.freeze()
    yield
    gc.unfreeze()


def provider():
    service = FakeRealtime(lambda _: Say(ANSWER, 2.0))
    service.keep_records = False
    return service.listen()


class Carrier:
    """Keeps lines busy as Twilio would: a signed webhook, its stream, a turn, and then the next call."""

    def __init__(self, public_url, tls):
        self._url, self._tls, self._numbers = f"{public_url}/twilio/voice", tls, count()
        self.completed, self.open = 0, True

    async def keep_calling(self, delay):
        await trio.sleep(delay)
        async with httpx2.AsyncClient(verify=self._tls, trust_env=False, timeout=30) as client:
            while self.open:
                await self._call(client, CALL | {"CallSid": f"CA{next(self._numbers)}"})
                self.completed += 1

    async def _call(self, client, fields):
        reply = await client.post(self._url, data=fields, headers=signed(self._url, fields))
        stream = ElementTree.fromstring(reply.raise_for_status().text).find("Connect/Stream")
        parameters = {parameter.get("name"): parameter.get("value") for parameter in stream}
        caller = ScriptedCaller(pause=1.0, frame=0.1)  # long frames, or the fakes would need a whole core
        # Not dial_twilio: on a busy machine, fifty of its sockets fall so far behind that hang-ups are lost.
        async with open_websocket(stream.get("url"), {}, ssl_context=self._tls) as socket, trio.open_nursery() as line:
            line.start_soon(TwilioStream(socket, caller, fields["CallSid"]).run, parameters)
            for _ in range(2):
                assert await converse(caller) == ANSWER
            assert not caller.closed
            caller.hang_up()


async def test_a_rolling_restart_behind_haproxy_drops_no_call(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    haproxy = shutil.which("haproxy", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    assert haproxy, "this test needs haproxy"
    authority, tls = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(tls)
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(certificate := tmp_path / "cert.pem")
    (config := tmp_path / "haproxy.cfg").write_text(re.search(r"(?s)```haproxy\n(.*?)```", DEPLOY.read_text())[1])
    front, a, b = free_port(), free_port(), free_port()
    addresses = {"LISTEN": f"{HOST}:{front}", "SERVER_A": f"{HOST}:{a}", "SERVER_B": f"{HOST}:{b}"}
    carrier = Carrier(public_url := f"https://{HOST}:{front}", tls)

    async with provider() as url, AsyncExitStack() as stack:

        async def launch(port):
            flags = f"--port={port}", "--workers=2", f"--public-url={public_url}"
            return await stack.enter_async_context(run_server(url, *flags, TWILIO_AUTH_TOKEN=TWILIO_TOKEN))

        old = {"a": await launch(a), "b": await launch(b)}
        command = [haproxy, "-db", "-f", str(config)]
        proxy = await stack.enter_async_context(run_process(command, CERTIFICATE=str(certificate), **addresses))
        await trio.sleep(2)
        lines = await stack.enter_async_context(trio.open_nursery())
        for line in range(50):
            lines.start_soon(carrier.keep_calling, line / 10)
        await until(lambda: carrier.completed, 60)

        new = []
        for name, server in old.items():
            assert server.output.count("answering") > server.output.count("closed after")
            server.process.terminate()
            assert await server.exited() == 0
            new.append(await launch(server.port))
            await proxy.said(f"brisvox/{name} is UP")
        await until(lambda: all("answering" in server.output for server in new), 60)
        carrier.open = False
        await until(lambda: not lines.child_tasks, 60)

    answered = sum(server.output.count("answering") for server in [*old.values(), *new])
    print(f"{carrier.completed} calls on 50 lines; {len(re.findall('retries=[+1-9]', proxy.output))} requests retried")
    assert answered == carrier.completed > 50
    assert not any("the call failed" in server.output for server in [*old.values(), *new])


async def test_a_killed_worker_costs_only_its_own_calls():
    flags = "--no-auth", "--workers=2", "--max-calls=5", "--metrics-port=0"
    async with provider() as url, run_server(url, *flags) as server, AsyncExitStack() as stack:
        await server.metric_reaches("workers", 2)
        # Ten calls fit only if a full worker leaves them to the other.
        callers = [await stack.enter_async_context(call(server)) for _ in range(10)]
        await server.metric_reaches("calls_active", 10)

        os.kill(server.workers[0], signal.SIGKILL)
        await until(lambda: sum(caller.closed for caller in callers) == 5)
        await server.said("another in")
        await server.metric_reaches("workers", 2)
        callers = [caller for caller in callers if not caller.closed] + [await stack.enter_async_context(call(server))]
        async with trio.open_nursery() as nursery:
            for caller in callers:
                nursery.start_soon(converse, caller)

        assert [caller.heard for caller in callers] == [[ANSWER]] * 6
        await server.metric_reaches("calls_started_total twilio", 11)


async def test_offered_twice_its_limit_the_server_refuses_the_excess_and_the_rest_have_no_gaps():
    limit, outcomes, gaps = 25, Counter(), []

    async def place(delay):
        await trio.sleep(delay)
        try:
            async with call(server) as caller:
                for _ in range(3):
                    assert await converse(caller) == ANSWER
        except ConnectFailed as refusal:
            outcomes[refusal.status] += 1
        else:
            outcomes["answered"] += 1
            gaps.extend(caller.gaps)

    async with (
        provider() as url,
        run_server(url, "--no-auth", f"--max-calls={limit}") as server,
        trio.open_nursery() as nursery,
    ):
        for number in range(limit):
            nursery.start_soon(place, number * 0.04)
            nursery.start_soon(place, 2 + number * 0.1)  # the excess arrives while the first answers play

    assert outcomes == {"answered": limit, 503: limit}
    assert [gap for gap in gaps if gap > 0.02] == []
