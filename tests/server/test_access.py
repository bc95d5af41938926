"""Who may call. Every refusal happens beside a running call, which must not notice."""

import json
import logging
from contextlib import asynccontextmanager
from urllib.parse import urlencode

import pytest
import trio
from trio_websocket import ConnectionClosed

from brisvox import ConfigError
from brisvox.server import Credentials, _tokens as tokens
from tests.server.clients import (
    BROWSER_TOKEN,
    CALL,
    PUBLIC,
    TELNYX_TOKEN,
    TWILIO_TOKEN,
    Echo,
    connect,
    echoes,
    fetch,
    signed,
    start,
    stream_of,
    stream_path,
    telnyx_stream,
    twilio_stream,
    upgrade,
    webhook,
)

NOTHING = Credentials(browser_token=None, twilio_auth_token=None, telnyx_token=None, telnyx_api_key=None)
TELNYX_HEADER = {"x-telnyx-streaming-auth-token": TELNYX_TOKEN}


@asynccontextmanager
async def beside_a_call(nursery, admitted=0, **options):
    handler = Echo()
    server = await start(nursery, handler, **options)
    async with telnyx_stream(server.port, "/telnyx", TELNYX_HEADER) as bystander:
        assert await echoes(bystander)
        yield server.port
        assert await echoes(bystander)
    assert len(handler.transports) == 1 + admitted


def refused(reply, status, words):
    return (reply.status, words in reply.text, reply.text.count("\n")) == (status, True, 1)


async def test_a_signed_webhook_leads_to_a_call_that_knows_its_caller(nursery):
    server = await start(nursery, handler := Echo())
    reply = await webhook(server.port)

    assert stream_of(reply).get("url").startswith("wss://voice.example.com/twilio/")
    assert {p.get("name"): p.get("value") for p in stream_of(reply)} == {"from": CALL["From"], "to": CALL["To"]}
    async with twilio_stream(server.port, stream_path(reply)) as socket:
        assert await echoes(socket)
    assert handler.transports[0].caller.number == CALL["From"]
    assert handler.transports[0].capabilities.transfer


async def test_a_webhook_may_use_get_and_sit_under_a_path(nursery):
    server = await start(nursery, public_url=f"{PUBLIC}/agent/")
    target = f"/twilio/voice?{urlencode(CALL)}"
    reply = await fetch(server.port, target, signed(f"{PUBLIC}/agent{target}"))

    async with twilio_stream(server.port, stream_path(reply).removeprefix("/agent")) as socket:
        assert await echoes(socket)


async def test_a_callers_name_stays_text_in_the_twiml(nursery):
    server = await start(nursery)
    name = '"/><Hangup/>&é'

    assert stream_of(await webhook(server.port, CALL | {"From": name}))[0].get("value") == name


async def test_unsigned_and_forged_webhooks_are_refused(nursery):
    url = f"{PUBLIC}/twilio/voice"
    async with beside_a_call(nursery) as port:
        assert refused(await fetch(port, "/twilio/voice", body=urlencode(CALL)), 403, "missing")
        for headers in (
            signed(url, CALL, token="another-token"),
            signed(url, CALL | {"From": "+15550111"}),
            signed("https://other.example/twilio/voice", CALL) | {"Host": "other.example"},
            {"X-Twilio-Signature": "é"},
        ):
            assert refused(await fetch(port, "/twilio/voice", headers, body=urlencode(CALL)), 403, "wrong")


async def test_forged_stream_tokens_are_refused(nursery):
    async with beside_a_call(nursery) as port:
        path = stream_path(await webhook(port))
        later = path.replace("/twilio/", "/twilio/9")
        for forged in later, path[:-1], "/twilio/a.b.c.d", "/twilio/%ff", path.replace("twilio", "telnyx"):
            assert refused(await upgrade(port, forged), 403, "not valid")


async def test_an_expired_stream_token_is_refused(nursery):
    async with beside_a_call(nursery, token_lifetime=0.01) as port:
        path = stream_path(await webhook(port))
        await trio.sleep(0.03)
        assert refused(await upgrade(port, path), 403, "expired")


async def test_a_webhook_opens_one_stream_however_often_it_is_replayed(nursery):
    async with beside_a_call(nursery, admitted=1) as port:
        first, retried = stream_path(await webhook(port)), stream_path(await webhook(port))
        async with twilio_stream(port, retried) as socket:
            assert await echoes(socket)

        for reply in await upgrade(port, first), await upgrade(port, retried), await webhook(port):
            assert refused(reply, 403, "already")
        assert (await webhook(port, CALL | {"DialCallStatus": "busy"})).status == 200  # the same call comes back


@pytest.mark.parametrize("field", CALL)
async def test_a_stream_token_fits_no_other_call_or_caller(nursery, field):
    async with beside_a_call(nursery) as port:
        path = stream_path(await webhook(port))
        assert CALL["CallSid"] not in path
        async with twilio_stream(port, path, CALL | {field: "CA2"}) as socket:
            with pytest.raises(ConnectionClosed) as closed:
                await socket.get_message()
        assert (closed.value.reason.code, closed.value.reason.reason) == (1008, "the stream token is for another call")


async def test_a_token_that_a_full_server_refused_works_on_another(nursery):
    full, other = await start(nursery, max_calls=1), await start(nursery)
    path = stream_path(await webhook(full.port))
    async with telnyx_stream(full.port, "/telnyx", TELNYX_HEADER):
        assert (await upgrade(full.port, path)).status == 503
        assert (await webhook(full.port, CALL | {"CallSid": "CA2"})).status == 503
        assert (await upgrade(full.port, "/twilio/forged")).status == 403

    async with twilio_stream(other.port, path) as socket:
        assert await echoes(socket)


async def test_a_signed_upgrade_without_a_token_is_taken_only_when_asked_for(nursery):
    signature = signed("wss://voice.example.com/twilio")
    async with beside_a_call(nursery) as port:
        assert refused(await upgrade(port, "/twilio", signature), 403, "twilio_fixed_url")

    async with beside_a_call(nursery, admitted=1, twilio_fixed_url=True) as port:
        assert refused(await upgrade(port, "/twilio"), 403, "missing")
        assert refused(await upgrade(port, "/twilio", signed("wss://other.example/twilio")), 403, "wrong")
        async with twilio_stream(port, headers=signature) as socket:
            assert await echoes(socket)


async def test_telnyx_needs_its_token(nursery):
    async with beside_a_call(nursery, admitted=1) as port:
        assert refused(await fetch(port, "/telnyx/voice", body=urlencode(CALL)), 403, "missing")
        assert refused(await fetch(port, "/telnyx/voice?token=wrong", body=urlencode(CALL)), 403, "BRISVOX_TELNYX")
        assert refused(await upgrade(port, "/telnyx"), 403, "stream_auth_token")
        assert refused(await upgrade(port, "/telnyx", dict.fromkeys(TELNYX_HEADER, "é")), 403, "BRISVOX_TELNYX")

        reply = await fetch(port, f"/telnyx/voice?token={TELNYX_TOKEN}", body=urlencode(CALL))
        assert TELNYX_TOKEN not in reply.text
        async with telnyx_stream(port, stream_path(reply)) as socket:
            assert await echoes(socket)
        assert refused(await upgrade(port, stream_path(reply)), 403, "already")


async def test_with_nothing_configured_the_link_works_and_carriers_say_what_to_set(nursery):
    server = await start(nursery, credentials=NOTHING, public_url=None)
    base, token = server.link.split("/#token=")

    assert base == f"http://127.0.0.1:{server.port}"
    assert (await fetch(server.port, f"/browser?token={token}")).status == 204
    forged = tokens.StreamTokens("", 60).issue("a", (), 4e9)
    for path in "/twilio", "/twilio/voice", f"/twilio/{forged}":
        assert refused(await upgrade(server.port, path), 403, "set TWILIO_AUTH_TOKEN and --public-url")
    assert refused(await upgrade(server.port, "/telnyx"), 403, "set BRISVOX_TELNYX_TOKEN")
    assert token not in (await start(nursery, credentials=NOTHING)).link


async def test_a_browser_needs_the_token_and_a_matching_origin(nursery):
    path = f"/browser?token={BROWSER_TOKEN}"
    async with beside_a_call(nursery, admitted=3, origins=["https://app.example.com:443"]) as port:
        own = {"Origin": f"http://127.0.0.1:{port}"}
        for ask in fetch, upgrade:
            assert refused(await ask(port, "/browser", own), 401, "missing")
            assert refused(await ask(port, "/browser?token=%C3%A9%ff", own), 401, "wrong")
            for origin in "https://other.example", "null", "http://127.0.0.1:1", "http://voice.example.com":
                assert refused(await ask(port, path, {"Origin": origin}), 403, "origins")
        assert refused(await upgrade(port, path), 403, "Origin")

        for origin in own["Origin"], PUBLIC, "https://app.example.com":
            async with connect(port, path, {"type": "hello"}, {"Origin": origin}) as socket:
                assert json.loads(await socket.get_message())["type"] == "ready"
                await socket.send_message(bytes(960))
                assert await socket.get_message() == bytes(960)


@pytest.mark.parametrize("path", ["/browser", "/twilio", "/telnyx"])
async def test_without_auth_other_sites_still_cannot_call(nursery, path):
    port = (await start(nursery, auth=False, public_url=None)).port
    rebound = {"Host": f"other.example:{port}", "Origin": f"http://other.example:{port}"}

    assert (await upgrade(port, path, {"Origin": "https://other.example"})).status == 403
    assert (await upgrade(port, path, rebound)).status == 403
    for host in "localhost", "127.0.0.1", "[::1]":
        assert (await upgrade(port, path, {"Host": f"{host}:{port}", "Origin": f"http://{host}:{port}"})).status == 101


async def test_without_auth_a_webhook_names_the_host_that_it_came_to(nursery):
    server = await start(nursery, auth=False, public_url=None, credentials=NOTHING)
    reply = await fetch(server.port, "/twilio/voice", {"Host": "tunnel.example"}, body=urlencode(CALL))

    assert stream_of(reply).get("url") == "wss://tunnel.example/twilio"
    assert "token" not in server.link


async def test_no_token_or_number_reaches_the_log(nursery, caplog):
    caplog.set_level(logging.DEBUG, "brisvox")
    async with beside_a_call(nursery, admitted=1) as port:
        path = stream_path(await webhook(port))
        async with twilio_stream(port, path) as socket:
            assert await echoes(socket)
        for _ in range(3):
            await upgrade(port, path)
        await upgrade(port, f"/browser?token={BROWSER_TOKEN}")

    assert caplog.text.count("refused (replayed)") == 1
    for secret in path.rpartition(".")[2], BROWSER_TOKEN, TWILIO_TOKEN, TELNYX_TOKEN, CALL["From"]:
        assert secret not in caplog.text


def test_credentials_come_from_the_environment_and_stay_out_of_reprs(monkeypatch):
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", f"{TWILIO_TOKEN}\n")
    assert Credentials().twilio_auth_token == TWILIO_TOKEN
    assert TWILIO_TOKEN not in repr(Credentials())

    monkeypatch.setenv("BRISVOX_BROWSER_TOKEN", "guessable")
    with pytest.raises(ConfigError, match="BRISVOX_BROWSER_TOKEN must be at least 16"):
        Credentials()
