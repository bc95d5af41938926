"""A service's own text reaches the debug log without its secrets, and nothing else."""

import logging

import pytest
import trio

from brisvox import dump_report
from brisvox.providers._service_text import without_secrets
from brisvox.testing import FakeAzure, FakeGemini, FakeRealtime, FakeVertex, FakeXai
from tests.providers.bench import KEY, connected
from tests.providers.calls import calling
from tests.providers.test_openai import done, error, realtime, transcription


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"Bad key {KEY}.", "Bad key [secret]."),
        (f"Cut short: {KEY[:11]}", "Cut short: [secret]"),
        ("Incorrect key: ab12****wxyz", "Incorrect key: [secret]"),
        ("Others: sk-proj-abc ya29.a0Af AIzaSyB", "Others: [secret] [secret] [secret]"),
        ("Unknown " + "a1b2" * 8, "Unknown [secret]"),
        ("Two\nlines\x1b[2J", "Two lines [2J"),
        (
            "Invalid 'session.tools[0].name' for gpt-realtime-2.1",
            "Invalid 'session.tools[0].name' for gpt-realtime-2.1",
        ),
        ("no " * 9000, ("no " * 9000)[:1000]),
    ],
    ids=range(8),
)
def test_secrets_are_removed_and_the_rest_is_kept(text, shown):
    assert without_secrets(text, [KEY]) == shown


@pytest.mark.parametrize("make_fake", [FakeRealtime, FakeAzure, FakeXai, FakeGemini, FakeVertex])
async def test_a_close_reason_is_only_in_the_debug_log(make_fake, caplog, autojump_clock):
    caplog.set_level(logging.DEBUG, "brisvox")
    fake = make_fake()
    events = []
    async with calling(fake.provider()) as (call, caller, _):
        caller.watchers.append(events.append)
        session = await fake.wait_for_session()
        [credential] = session.headers.values()
        session.drop(1011, f"Pineapple trouble with {credential.split()[-1]}")
        await trio.sleep(2)
    quoting = [
        (record.levelname, record.getMessage()) for record in caplog.records if "Pineapple" in record.getMessage()
    ]
    assert quoting == [("DEBUG", "the reason for close 1011: Pineapple trouble with [secret]")]
    assert "1011" in str(events)
    assert "Pineapple" not in f"{events} {dump_report(call.report)}"


FAULT = {"code": "server_error", "message": f"Pineapple {KEY}"}


@pytest.mark.parametrize(
    "event",
    [
        error("invalid_value", FAULT["message"]),
        error("invalid_api_key", FAULT["message"]),
        done(status="failed", status_details={"error": FAULT}),
        done(status="failed", status_details=FAULT["message"]),
        transcription("u1", "failed", error=FAULT),
    ],
)
async def test_errors_and_failed_responses_are_quoted_at_debug_level(event, caplog):
    caplog.set_level(logging.DEBUG, "brisvox")
    async with realtime() as bench:
        signals = await bench.feed(event)
    [record] = caplog.records
    assert (record.levelname, record.getMessage()[-18:]) == ("DEBUG", "Pineapple [secret]")
    assert "Pineapple" not in f"{signals} {bench.error!r}"


async def test_a_key_in_the_url_is_a_secret_too(vendor, caplog):
    caplog.set_level(logging.DEBUG, "brisvox")
    async with connected(vendor, url="ws://127.0.0.1/?key=hidden_in_a_query") as bench:
        await bench.close(1008, "Refused hidden_in_a_query")
    assert caplog.messages == ["the reason for close 1008: Refused [secret]"]
