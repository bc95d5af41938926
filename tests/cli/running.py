"""``brisvox serve`` as a real process."""

import os
import re
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import trio
from prometheus_client.parser import text_string_to_metric_families

from brisvox.testing import ScriptedCaller, dial_twilio
from tests.server.clients import HOST, fetch, until

COMMAND = [sys.executable, "-m", "brisvox"]


def environment(**variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("BRISVOX_", "TWILIO_", "TELNYX_"))}
    return inherited | {"OPENAI_API_KEY": "test-key"} | variables


def free_port():
    with socket.create_server((HOST, 0)) as spare:
        return spare.getsockname()[1]


class Running:
    def __init__(self, process):
        self.process, self.output = process, ""
        self.not_reading = trio.Lock()  # while a test holds it, the process's output is left in its pipe

    async def collect(self):
        async for data in self.process.stdout:
            async with self.not_reading:
                self.output += data.decode()

    async def said(self, pattern):
        await until(lambda: re.search(pattern, self.output), 60)
        return re.search(pattern, self.output)

    async def exited(self):
        with trio.fail_after(60):
            return await self.process.wait()

    @property
    def port(self):
        return int(re.search(r"listening on \S+ port (\d+)", self.output)[1])

    @property
    def workers(self):
        return [int(pid) for pid in re.findall(r"worker (\d+) started", self.output)]

    async def metrics(self):
        port = int(re.search(r":(\d+)/metrics", self.output)[1])
        return parse_metrics((await fetch(port, "/metrics")).text)

    async def metric_reaches(self, name, value):
        with trio.fail_after(60):
            while (await self.metrics()).get(name) != value:  # noqa: ASYNC110
                await trio.sleep(0.1)


def parse_metrics(text):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {" ".join([s.name.removeprefix("brisvox_"), *s.labels.values()]): s.value for s in samples}


@asynccontextmanager
async def run_process(command, **variables):
    process = await trio.lowlevel.open_process(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment(**variables)
    )
    running = Running(process)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(running.collect)
            yield running
            nursery.cancel_scope.cancel()
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdout.aclose()
        print(running.output[-4000:])  # shown if the test fails


@asynccontextmanager
async def run_server(provider_url, *flags, **variables):
    command = [*COMMAND, "serve", "--port", "0", "--provider", "openai", "--provider-url", provider_url, *flags]
    # A crowded test machine must not count as overload.
    async with run_process(command, **{"BRISVOX_SERVER_MAX_LAG": "60", **variables}) as server:
        await server.said("Telnyx webhook")
        yield server


@asynccontextmanager
async def call(server):
    caller = ScriptedCaller(pause=1.0)
    async with dial_twilio(f"ws://{HOST}:{server.port}/twilio", caller):
        yield caller


async def converse(caller):
    await caller.say("Hello")
    return await caller.hear(30)
