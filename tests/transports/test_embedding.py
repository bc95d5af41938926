"""The example of embedding in a trio-websocket server."""

import runpy
from functools import partial

import pytest
from twilio.request_validator import RequestValidator

from brisvox.net._socket import ConnectFailed
from brisvox.net._websocket import open_websocket
from brisvox.net.trio_ws import serve_trio_websocket
from brisvox.testing import ScriptedProvider
from tests.transports.dialects import Twilio
from tests.transports.harness import FarEnd, until

PUBLIC_URL = "wss://example.com/media"


async def test_the_example_greets_a_signed_caller_and_refuses_another(nursery, pytestconfig):
    example = runpy.run_path(str(pytestconfig.rootpath / "examples/embed_trio_websocket.py"))
    provider = ScriptedProvider(["Welcome."])
    handler = partial(example["answer"], provider=provider, url=PUBLIC_URL, auth_token="token")
    server = await nursery.start(serve_trio_websocket, handler, "127.0.0.1", 0)

    def dial(token):
        signature = RequestValidator(token).compute_signature(PUBLIC_URL, {})
        return open_websocket(f"ws://127.0.0.1:{server.port}/media", {"X-Twilio-Signature": signature})

    with pytest.raises(ConnectFailed, match="403"):
        async with dial("guess"):
            pass
    assert not provider.sessions

    async with dial("token") as socket:
        far = FarEnd(Twilio(), socket)
        nursery.start_soon(far.read)
        far.send(*far.dialect.opening())
        await until(lambda: far.got("audio"))
        await far.hang_up()
        await until(lambda: far.closed and not provider.session.open)
