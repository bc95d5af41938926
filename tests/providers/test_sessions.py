"""What both socket providers promise about a session's life."""

import json
import traceback
from contextlib import asynccontextmanager
from functools import partial

import pytest
import trio
from hypothesis import given, settings, strategies as st
from trio_websocket import serve_websocket

from brisvox import CallerTurn, ProviderError
from brisvox._types.commands import AddHistory
from brisvox._types.signals import ProviderWarning, SpeechStarted
from brisvox.net._socket import ConnectFailed
from brisvox.net._websocket import open_websocket
from brisvox.net.trio_ws import open_trio_websocket
from brisvox.providers import GeminiLive, OpenAIRealtime
from brisvox.providers._gemini.codec import LiveCodec
from brisvox.providers._openai.codec import _HANDLERS, RealtimeCodec
from tests.providers.bench import ACCEPTED, CHECKS, KEY, Bench, b64, config, connected

SPEECH = {
    OpenAIRealtime: {"type": "input_audio_buffer.speech_started"},
    GeminiLive: {"voiceActivity": {"type": "ACTIVITY_START"}},
}


async def test_nothing_is_signalled_until_the_setup_is_accepted(vendor):
    async with connected(vendor, accept=False) as bench:
        assert await bench.feed({"type": "session.created"}, b"junk") == []
        assert bench.session is None
        assert await bench.feed(ACCEPTED[vendor], ACCEPTED[vendor], SPEECH[vendor]) == [SpeechStarted()]


async def test_a_setup_that_is_never_answered_can_be_cancelled(vendor, autojump_clock):
    async with connected(vendor, accept=False) as bench:
        await trio.sleep(5)
    assert (bench.session, bench.error, bench.far.closed) == (None, None, True)
    assert trio.current_time() <= 6


@pytest.mark.parametrize("binary", [False, True])
async def test_text_and_binary_frames_are_read_alike(vendor, binary):
    async with connected(vendor) as bench:
        assert await bench.feed(SPEECH[vendor], binary=binary) == [SpeechStarted()]


@pytest.mark.parametrize("junk", [b"", b'{"type":"response.done","response":', b"[1]", b"\xff\xfe", b"[" * 5000])
async def test_a_malformed_message_is_survived(vendor, junk):
    async with connected(vendor) as bench:
        assert await bench.feed(junk, SPEECH[vendor]) == [ProviderWarning("malformed_message"), SpeechStarted()]


async def test_an_unknown_message_is_ignored(vendor):
    async with connected(vendor) as bench:
        assert await bench.feed({"type": "news", "delta": {"a": 1}, "item_id": 7}, {"type": "ping"}) == []
        assert bench.error is None


async def test_text_that_is_not_valid_unicode_is_still_sent(vendor):
    async with connected(vendor) as bench:
        assert "half ? pair" in str(await bench.command(AddHistory((CallerTurn("half \ud83d pair"),))))


async def test_a_lost_connection_is_worth_a_retry(vendor):
    async with connected(vendor) as bench:
        bench.far.abort()
        await bench.feed()
        assert "1006" in str(bench.error)
        assert not bench.error.permanent


@pytest.mark.parametrize("code", [1000, 1007, 1008, 1011, 3000])
@pytest.mark.parametrize("accept", [False, True])
async def test_a_close_reason_is_never_quoted(vendor, code, accept):
    async with connected(vendor, accept=accept) as bench:
        error = await bench.close(code, f"API key {KEY} heard my pin is 4711")
    shown = "".join(traceback.format_exception_only(error))
    assert str(code) in shown
    assert KEY not in shown
    assert "4711" not in shown
    assert error.__context__ is None


@pytest.mark.parametrize(
    ("failure", "permanent", "words"),
    [
        (ConnectFailed("no", status=401), True, "_API_KEY"),
        (ConnectFailed("no", status=403), True, "_API_KEY"),
        (ConnectFailed("no", status=404), True, "the url and the model"),
        (ConnectFailed("no", status=429), False, "429"),
        (ConnectFailed("no", status=503), False, "503"),
        (ConnectFailed("no route"), False, "no route"),
        (ConnectFailed("bad certificate", permanent=True), True, "bad certificate"),
    ],
)
async def test_a_refused_connection_says_whether_to_retry(vendor, failure, permanent, words):
    @asynccontextmanager
    async def dial(url, headers):
        raise failure
        yield

    with pytest.raises(ProviderError, match=words) as raised:
        await vendor(api_key=KEY, dial=dial).run(config(), Bench(vendor))
    assert raised.value.permanent is permanent


async def test_the_listeners_exception_comes_out_unchanged(vendor):
    class Broken(Bench):
        def signal(self, signal):
            raise ValueError("the listener's own")

    bench = Broken(vendor)
    bench.far.send(json.dumps(ACCEPTED[vendor]).encode(), json.dumps(SPEECH[vendor]).encode())
    with pytest.raises(ValueError, match="the listener's own"):
        await vendor(api_key=KEY, dial=bench.dial).run(config(), bench)
    assert bench.near.closed


@pytest.mark.parametrize("dies_at", [0.0, 4.1, 7.9, 61.0])
async def test_a_dead_peer_is_noticed_within_the_stated_time(vendor, dies_at, autojump_clock):
    async with connected(vendor) as bench:
        await trio.sleep(dies_at)
        bench.far.pong_delay = None
        await trio.sleep(100)
    assert 0 < bench.failed_at - dies_at <= (9 if vendor is OpenAIRealtime else 50)
    assert "silent" in str(bench.error)
    assert not bench.error.permanent


async def test_gemini_may_take_thirty_seconds_over_each_pong(autojump_clock):
    async with connected(GeminiLive) as bench:
        bench.far.pong_delay = 30
        await trio.sleep(300)
        assert bench.error is None


async def test_any_message_counts_as_life_and_saves_the_ping(vendor, autojump_clock):
    async with connected(vendor) as bench:
        bench.far.pong_delay = None
        for _ in range(40):
            await trio.sleep(3)
            await bench.feed({"type": "news"})
        assert bench.error is None
        assert bench.far.last_heard == 0


async def test_congestion_is_passed_on(vendor, autojump_clock):
    async with connected(vendor) as bench:
        assert not bench.session.congested
        bench.far.reading = False
        for _ in range(4):
            bench.session.send_audio(bytes(24_000))
        assert bench.session.congested


@asynccontextmanager
async def loopback(handler):
    async with trio.open_nursery() as nursery:
        server = await nursery.start(partial(serve_websocket, handler, "127.0.0.1", 0, None))
        yield f"ws://127.0.0.1:{server.port}/live"
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize("dial", [open_websocket, open_trio_websocket])
async def test_a_session_over_a_real_socket(vendor, dial):
    seen = {}

    async def service(request):
        seen["headers"] = {name.lower(): value for name, value in request.headers}
        socket = await request.accept()
        CHECKS[vendor](await socket.get_message())
        await socket.send_message(json.dumps(ACCEPTED[vendor]))
        seen["audio"] = await socket.get_message()
        await socket.send_message(json.dumps(SPEECH[vendor]).encode())
        await socket.aclose(1011, f"internal error for {KEY}")

    class Talker(Bench):
        def ready(self, session):
            super().ready(session)
            session.send_audio(b"\xfb\xff" * 30)

    bench = Talker(vendor)
    async with loopback(service) as url:
        await bench.hold(vendor(api_key=KEY, url=url, dial=dial, pong_timeout=60), config())
    assert any(KEY.encode() in value for value in seen["headers"].values())
    assert b"openai-beta" not in seen["headers"]
    assert b64(b"\xfb\xff" * 30) in seen["audio"]
    assert bench.signals == [SpeechStarted()]
    assert (str(bench.error), bench.error.permanent) == ("the connection closed with code 1011", False)


async def test_a_real_refusal_of_the_upgrade_is_permanent_and_unquoted(vendor):
    async def service(request):
        await request.reject(401, body=f"Incorrect API key {KEY}".encode())

    bench = Bench(vendor)
    async with loopback(service) as url:
        await bench.hold(vendor(api_key=KEY, url=url), config())
    assert bench.error.permanent
    assert "401" in str(bench.error)
    assert KEY not in str(bench.error)


# Valid messages of every kind that the codecs read, from which the test below makes wrong ones.
_CALL = {"type": "function_call", "status": "completed", "call_id": "c", "name": "f", "arguments": "{}"}
_ERROR = {"type": "t", "code": "c", "message": "m", "param": "p", "event_id": "request_1"}
_TOKENS = {"input_tokens": 1, "seconds": 1, "input_token_details": {"cached_tokens_details": {"audio_tokens": 1}}}
_RESPONSE = {"id": "r", "status": "failed", "status_details": {"error": _ERROR}, "output": [_CALL], "usage": _TOKENS}
_EVENT = {**_CALL, "item_id": "i", "delta": "AAAA", "item": _CALL, "error": _ERROR, "usage": _TOKENS}
_CONTENT = {
    "modelTurn": {"parts": [{"inlineData": {"mimeType": "audio/pcm", "data": "AAAA"}}]},
    "inputTranscription": {"text": "a", "finished": True},
    "outputTranscription": {"text": "b"},
    "interrupted": True,
    "turnComplete": True,
    "turnCompleteReason": "OTHER",
}
_LIVE = {
    "serverContent": _CONTENT,
    "toolCall": {"functionCalls": [{"id": "c", "name": "f", "args": {"a": 1}}]},
    "toolCallCancellation": {"ids": ["c"]},
    "goAway": {"timeLeft": "1s"},
    "usageMetadata": {"promptTokenCount": 1, "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": "1"}]},
}
_WRONG = [None, True, -1, 10**400, 1.5, "", "é\ud800", "request_²", "1e999s", "nan", [], [None], {}, {"a": []}]


def _spoiled(value):
    yield from _WRONG
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from ({**value, key: wrong} for wrong in _spoiled(inner))
    elif isinstance(value, list):
        yield from ([wrong] for wrong in _spoiled(value[0]))


def _codecs():
    return RealtimeCodec(""), LiveCodec(config(), server_vad=True, behavior="BLOCKING")


def test_no_wrong_value_in_any_field_breaks_a_codec():
    realtime, live = _codecs()
    realtime.ready = True
    response = {**_RESPONSE, "metadata": {"brisvox_request": "request_1"}}
    for kind in _HANDLERS:
        for message in _spoiled({**_EVENT, "response": response, "type": kind}):
            realtime.receive(json.dumps(message).encode())
    for message in _spoiled(_LIVE):
        live.receive(json.dumps(message).encode())
    assert ProviderWarning("malformed_message") in realtime.signals
    assert ProviderWarning("malformed_message") in live.signals


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.binary(max_size=8), st.integers(0, 400))
def test_damaged_bytes_do_not_break_a_codec(damage, at):
    for codec, message in zip(_codecs(), ({"response": _RESPONSE, "type": "response.done"}, _LIVE), strict=True):
        raw = json.dumps(message).encode()
        codec.receive(raw[:at] + damage + raw[at:])
        codec.signals.clear()
        codec.receive(raw)
        assert codec.signals
        assert ProviderWarning("malformed_message") not in codec.signals
