"""A provider's session with the test playing the service by hand. Whatever it sends must pass the vendor's types."""

import base64
import json
from contextlib import asynccontextmanager, suppress

import trio
import trio.testing

from brisvox._tasks import open_plain_nursery
from brisvox._types.provider import SessionConfig
from brisvox._types.tools import ToolSpec
from brisvox.audio import PCM_24K
from brisvox.errors import ProviderError
from brisvox.net._memory import socket_pair
from brisvox.net._socket import SocketClosed
from brisvox.providers import GeminiLive, OpenAIRealtime
from tests.providers.vendor_types import check_gemini, check_openai

KEY = "sk_Quite_A_Secret_Key"  # shaped like an error code, so that only knowing it keeps it out
SCHEMA = {"type": "object", "properties": {"guests": {"type": "integer", "minimum": 1}}, "additionalProperties": False}
BOOK = ToolSpec("book", "Book a table.", SCHEMA)
ACCEPTED = {OpenAIRealtime: {"type": "session.updated", "session": {}}, GeminiLive: {"setupComplete": {}}}
CHECKS = {OpenAIRealtime: check_openai, GeminiLive: check_gemini}


def config(**changes):
    return SessionConfig(**{"instructions": "Be brief.", "input_format": PCM_24K, "output_format": PCM_24K, **changes})


def b64(audio):
    return base64.b64encode(audio).decode()


class Bench:
    def __init__(self, vendor):
        self.near, self.far = socket_pair()
        self.session = self.error = self.failed_at = None
        self.signals, self._sent, self._check = [], [], CHECKS[vendor]

    def ready(self, session):
        assert self.session is None
        assert not self.signals
        self.session = session

    def signal(self, signal):
        assert self.session is not None
        self.signals.append(signal)

    @asynccontextmanager
    async def dial(self, url, headers):
        self.url, self.headers = url, dict(headers)
        try:
            yield self.near
        finally:
            await self.near.aclose()

    async def feed(self, *messages, binary=False):
        """Send as the service. Returns the signals not yet taken."""
        for message in messages:
            self.far.send(message if isinstance(message, bytes) else json.dumps(message).encode(), binary=binary)
        await trio.testing.wait_all_tasks_blocked()
        signals, self.signals = self.signals, []
        return signals

    async def command(self, *commands):
        """Send as the engine. Returns the wire messages not yet taken."""
        before = len(self.signals)
        for command in commands:
            self.session.send(command)
        assert len(self.signals) == before, "the listener was called from inside send"
        await trio.testing.wait_all_tasks_blocked()
        sent, self._sent = self._sent, []
        return sent

    async def close(self, code, reason=""):
        await self.far.aclose(code, reason)
        await trio.testing.wait_all_tasks_blocked()
        return self.error

    async def hold(self, provider, session_config):
        try:
            await provider.run(session_config, self)
        except ProviderError as error:
            self.error, self.failed_at = error, trio.current_time()

    async def listen(self):
        with suppress(SocketClosed):
            await self.far.read_into(self._record)

    def _record(self, raw, binary):
        assert not binary
        self._check(raw)
        self._sent.append(json.loads(raw))


@asynccontextmanager
async def connected(vendor, session_config=None, *, accept=True, **options):
    bench = Bench(vendor)
    provider = vendor(**{"api_key": KEY, "dial": bench.dial, **options})
    async with open_plain_nursery() as nursery:
        nursery.start_soon(bench.hold, provider, session_config or config())
        nursery.start_soon(bench.listen)
        [bench.setup] = await bench.command()
        if accept:
            await bench.feed(ACCEPTED[vendor])
        yield bench
        nursery.cancel_scope.cancel()
