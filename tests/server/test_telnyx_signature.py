"""Telnyx's signed webhooks."""

import attrs
import pytest
from nacl.signing import SigningKey

from brisvox import ConfigError
from brisvox.server import Credentials
from brisvox.transports.telnyx import valid_signature
from tests.server.clients import CREDENTIALS, TELNYX_TOKEN, echoes, fetch, start, stream_path, telnyx_stream, upgrade
from tests.server.telnyx_webhooks import BODY, PUBLIC_KEY, signed, telnyx_webhook

WITH_KEY = attrs.evolve(CREDENTIALS, telnyx_public_key=PUBLIC_KEY)
TIMESTAMP, SIGNATURE = "telnyx-timestamp", "telnyx-signature-ed25519"


def test_we_judge_a_webhook_as_telnyxs_own_library_does():
    from telnyx.lib.webhook_verification import WebhookVerificationError, verify_webhook_signature  # slow to import

    good = [signed(), signed(age=280), signed(age=-280)]
    bad = [signed(age=320), signed(age=-320), signed(BODY + "&"), signed(key=SigningKey(bytes(32)))]
    bad += [signed() | {TIMESTAMP: value} for value in ("", "soon", "9" * 5000, signed(age=9)[TIMESTAMP])]
    bad += [signed() | {SIGNATURE: value} for value in ("", "é", "AAAA", "A" * 86 + "==")]

    for headers in good:
        verify_webhook_signature(BODY, headers, PUBLIC_KEY)
        assert valid_signature(PUBLIC_KEY, BODY.encode(), headers[TIMESTAMP], headers[SIGNATURE])
    for headers in bad:
        with pytest.raises(WebhookVerificationError):
            verify_webhook_signature(BODY, headers, PUBLIC_KEY)
        assert not valid_signature(PUBLIC_KEY, BODY.encode(), headers[TIMESTAMP], headers[SIGNATURE])


async def test_a_signed_webhook_needs_no_token_and_opens_one_stream(nursery):
    port = (await start(nursery, credentials=WITH_KEY)).port
    first = stream_path(await telnyx_webhook(port, age=5))
    retried = stream_path(await telnyx_webhook(port))
    async with telnyx_stream(port, retried) as socket:
        assert await echoes(socket)

    for reply in await upgrade(port, first), await telnyx_webhook(port), await telnyx_webhook(port, query="?a=b"):
        assert (reply.status, "already" in reply.text) == (403, True)


async def test_with_a_public_key_the_token_opens_no_webhook(nursery):
    port = (await start(nursery, credentials=WITH_KEY)).port
    target = f"/telnyx/voice?token={TELNYX_TOKEN}"
    for reply, advice in [
        (await fetch(port, target, body=BODY), "header is missing"),
        (await fetch(port, target, signed(), body=BODY + "1"), "check TELNYX_PUBLIC_KEY"),
        (await fetch(port, target, signed(age=320), body=BODY), "the clock"),
        (await fetch(port, f"{target}&{BODY}", signed("")), "method to POST"),
        (await telnyx_webhook(port, '{"data": {"text": "&CallSid=1&"}}'), "not a TeXML webhook"),
        (await telnyx_webhook(port, ""), "not a TeXML webhook"),
    ]:
        assert (reply.status, advice in reply.text) == (403, True)


async def test_a_url_that_still_holds_the_token_works_and_is_pointed_out_once(nursery, caplog):
    port = (await start(nursery, credentials=WITH_KEY)).port
    for _ in range(2):
        assert (await telnyx_webhook(port, query=f"?token={TELNYX_TOKEN}")).status == 200

    assert caplog.text.count("take ?token= out") == 1
    assert TELNYX_TOKEN not in caplog.text


@pytest.mark.parametrize("key", ["KEY0123", PUBLIC_KEY[4:], "é" * 44])
def test_a_malformed_public_key_is_refused_at_the_start(key, monkeypatch):
    monkeypatch.setenv("TELNYX_PUBLIC_KEY", key)
    with pytest.raises(ConfigError, match="TELNYX_PUBLIC_KEY"):
        Credentials()
