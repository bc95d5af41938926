import ssl
from functools import partial

import pytest
import trio
import trustme

from brisvox import Agent, open_call, serve
from brisvox.net._socket import ConnectFailed
from brisvox.net.trio_ws import open_trio_websocket
from brisvox.testing import FakeGemini, FakeRealtime, ScriptedCaller, ScriptedProvider, dial_twilio

fakes = pytest.mark.parametrize("make_fake", [FakeRealtime, FakeGemini])


@fakes
async def test_many_calls_at_once_over_tls_leave_no_records(make_fake):
    authority, server_tls, client_tls = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("127.0.0.1").configure_cert(server_tls)
    authority.configure_trust(client_tls)
    fake = make_fake(lambda conversation: conversation[-1].text.upper())
    fake.keep_records, fake.vad_silence = False, 0.1

    async def talk(provider, word):
        caller = ScriptedCaller()
        async with open_call(caller, Agent("Repeat."), provider):
            await caller.say(word)
            assert await caller.hear() == word.upper()

    async with fake.listen(server_tls) as url, trio.open_nursery() as nursery:
        provider = fake.provider(url=url, dial=partial(open_trio_websocket, ssl_context=client_tls))
        for word in "abc":
            nursery.start_soon(talk, provider, word)
    assert fake.sessions == fake.refusals == fake.connects == []


@fakes
async def test_a_refused_connect_has_its_status(make_fake):
    fake = make_fake()
    fake.refuse_connects(status=429)
    async with fake.listen() as url:
        with pytest.raises(ConnectFailed) as refusal:
            async with open_trio_websocket(url, {}):
                pass
    assert refusal.value.status == 429


async def test_a_session_stops_reading_and_resumes():
    fake = FakeRealtime()
    async with fake.listen() as url, open_trio_websocket(url, {"Authorization": "Bearer k"}) as socket:
        await socket.receive()
        fake.session.stop_reading()
        socket.send(b'{"type":"input_audio_buffer.clear"}')
        await trio.sleep(0.05)
        assert fake.session.messages == []
        fake.session.resume_reading()
        assert b"input_audio_buffer.cleared" in (await socket.receive())[0]


@pytest.mark.parametrize("leave", ["hang_up", "drop"])
async def test_a_caller_dials_the_server_as_twilio(nursery, leave):
    provider, caller, ended = ScriptedProvider(["Yes"]), ScriptedCaller(pause=1), trio.Event()

    async def answer(transport):
        try:
            async with open_call(transport, Agent("Agree."), provider) as call:
                await call.wait()
        finally:
            ended.set()

    server = await nursery.start(partial(serve, answer, port=0, auth=False))
    async with dial_twilio(f"ws://127.0.0.1:{server.port}/twilio", caller):
        await caller.say("Hi")
        assert await caller.hear() == "Yes"
        getattr(caller, leave)()
        await ended.wait()
    assert (provider.session.conversation[0].text, provider.session.open, caller.refusals) == ("Hi", False, [])
