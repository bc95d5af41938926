"""One webhook opens one stream, whichever worker is asked."""

import os
import random
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from brisvox.net._http import Refused
from brisvox.server._spent import SpentWebhooks, open_shared_memory
from brisvox.server._tokens import StreamTokens
from tests.cli.running import run_server
from tests.server.clients import PUBLIC, TELNYX_TOKEN, TWILIO_TOKEN, stream_path, upgrade, webhook
from tests.server.telnyx_webhooks import PUBLIC_KEY, telnyx_webhook

posix = pytest.mark.skipif(sys.platform == "win32", reason="there are no workers on Windows")


def test_the_memory_holds_the_last_50_000_webhooks_and_forgets_old_ones():
    source, spent = random.Random(0), SpentWebhooks()
    digests = [source.randbytes(16) for _ in range(90_000)]

    assert all(map(spent.add, digests))
    assert all(digest in spent for digest in digests[-50_000:][:2000])
    assert not any(digest in spent for digest in digests[:2000])


@posix
def test_of_two_workers_that_both_verified_a_token_one_spends_it():
    with open_shared_memory() as file:
        one, other = (StreamTokens("secret", 60, SpentWebhooks(file.fileno())) for _ in range(2))
        token = one.issue("webhook", (), 0)
        grants = one.verify(token, 0), other.verify(token, 0)

        one.spend(grants[0])
        with pytest.raises(Refused, match="already"):
            other.spend(grants[1])


RACER = """
import random, sys
from brisvox.server._spent import SpentWebhooks

source, spent = random.Random(0), SpentWebhooks(int(sys.argv[1]))
print(flush=True)
sys.stdin.read()
print(sum(spent.add(source.randbytes(16)) for _ in range(20_000)))
"""


@posix
def test_processes_that_race_never_both_win():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with open_shared_memory() as file:
        command = [sys.executable, "-c", RACER, str(file.fileno())]
        racers = [subprocess.Popen(command, pass_fds=[file.fileno()], **pipes) for _ in range(2)]
    with racers[0], racers[1]:
        for racer in racers:
            racer.stdout.readline()
        for racer in racers:
            racer.stdin.close()
        assert sum(int(racer.stdout.read()) for racer in racers) == 20_000


@contextmanager
def paused(worker):
    """So that the other worker takes every connection."""
    os.kill(worker, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(worker, signal.SIGCONT)


@posix
async def test_a_captured_webhook_buys_no_call_on_another_worker_or_on_a_replacement():
    flags = "--workers=2", "--metrics-port=0", f"--public-url={PUBLIC}"
    secrets = {"TWILIO_AUTH_TOKEN": TWILIO_TOKEN, "BRISVOX_TELNYX_TOKEN": TELNYX_TOKEN, "TELNYX_PUBLIC_KEY": PUBLIC_KEY}

    async def replays():
        replies = [await webhook(port), await telnyx_webhook(port), *[await upgrade(port, path) for path in paths]]
        return [(reply.status, "already" in reply.text) for reply in replies]

    async with run_server("ws://127.0.0.1:9", *flags, **secrets) as server:
        await server.metric_reaches("workers", 2)
        port, (first, second) = server.port, server.workers
        assert f"{PUBLIC}/telnyx/voice\n" in server.output
        with paused(first):
            paths = stream_path(await webhook(port)), stream_path(await telnyx_webhook(port))
        with paused(second):
            assert [(await upgrade(port, path)).status for path in paths] == [101, 101]
        with paused(first):
            assert await replays() == [(403, True)] * 4

        os.kill(first, signal.SIGKILL)
        with paused(second):
            assert await replays() == [(403, True)] * 4
        assert len(server.workers) == 3
