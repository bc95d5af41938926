from base64 import b64decode, b64encode
from contextlib import asynccontextmanager
from functools import cache

import pytest
import trio
from pydantic import TypeAdapter

from brisvox._types.entries import AgentTurn, CallerTurn, Note, ToolUse
from brisvox.audio import PCM_24K, Clip
from brisvox.net._socket import ConnectFailed
from brisvox.testing import CallTool, Empty, Fail, FakeRealtime, Hang, Say, speak, transcribe
from tests.testing.client import connect

KEY = {"Authorization": "Bearer k"}
RESPOND = {"type": "response.create"}


@cache
def server_event():
    from openai.types.realtime import RealtimeServerEvent

    return TypeAdapter(RealtimeServerEvent)


def validate(raw):
    server_event().validate_json(raw)


def update(**session):
    return {"type": "session.update", "session": {"type": "realtime", **session}}


def append(text, silence=0.5):
    audio = speak(text, PCM_24K).audio + bytes(PCM_24K.size(silence))
    return {"type": "input_audio_buffer.append", "audio": b64encode(audio).decode()}


def create(**item):
    return {"type": "conversation.item.create", "item": item}


def message(role, text, kind="input_text", **more):
    return create(type="message", role=role, content=[{"type": kind, "text": text}], **more)


def truncate(item_id, ms):
    return {"type": "conversation.item.truncate", "item_id": item_id, "content_index": 0, "audio_end_ms": ms}


def of(kind, events):
    return [event for event in events if event["type"].endswith(kind)]


@asynccontextmanager
async def session(fake, **listening):
    async with connect(fake, KEY, validate) as client:
        events = await client.exchange(update(audio={"input": {"transcription": {"model": "m"}, **listening}}))
        assert [event["type"] for event in events] == ["session.created", "session.updated"]
        yield client


async def test_a_turn_has_the_recorded_order_and_the_right_words(autojump_clock):
    async with session(FakeRealtime(["Hi"])) as client:
        events = await client.exchange(append("Hello"), wait=1)
    order = [event["type"].split(".", 1)[1] for event in events if "delta" not in event["type"]]
    assert order == [
        *("speech_started", "speech_stopped", "committed", "item.added", "item.done"),
        *("item.input_audio_transcription.completed", "created", "output_item.added", "item.added"),
        *("content_part.added", "output_audio.done", "output_audio_transcript.done", "content_part.done"),
        *("item.done", "output_item.done", "done"),
    ]
    assert of("transcription.completed", events)[0]["transcript"] == "Hello"
    audio = b"".join(b64decode(event["delta"]) for event in of("output_audio.delta", events))
    assert transcribe(Clip(audio, PCM_24K)) == "Hi"
    assert events[-1]["response"]["usage"]["output_token_details"]["audio_tokens"] > 0


@pytest.mark.parametrize(
    ("reply", "status", "kinds"),
    [
        ((Say("One"), CallTool("f", {"a": 1}), Say("Two", delay=-0.01)), "completed", 3),
        (Empty(), "completed", 0),
        (Fail(), "failed", 0),
        ((Say("One"), Fail("content_filter", status="incomplete")), "incomplete", 1),
    ],
)
async def test_every_kind_of_reply_fits_the_sdk_and_returns_the_metadata(autojump_clock, reply, status, kinds):
    async with session(FakeRealtime([reply])) as client:
        events = await client.exchange(RESPOND | {"response": {"metadata": {"n": "1"}}}, wait=1)
    response = events[-1]["response"]
    assert (response["status"], len(response["output"]), response["metadata"]) == (status, kinds, {"n": "1"})


async def test_speech_cancels_the_response_and_truncation_cuts_the_memory(autojump_clock):
    fake = FakeRealtime([Say("One two three four", speed=1)])
    async with session(fake) as client:
        item_id = of("output_audio.delta", await client.exchange(RESPOND, wait=0.65))[0]["item_id"]
        events = await client.exchange(append("No", silence=0))
        assert events[0]["type"] == "input_audio_buffer.speech_started"
        assert events[-1]["response"]["status_details"]["reason"] == "turn_detected"
        assert of("truncated", await client.exchange(truncate(item_id, 420)))
    assert fake.session.conversation == [AgentTurn("One two", seconds=0.42, interrupted=True)]


async def test_manual_turns_wait_for_the_commit_and_the_request(autojump_clock):
    fake = FakeRealtime()
    async with session(fake, turn_detection=None) as client:
        assert await client.exchange(append("Hello")) == []
        assert not of("response.created", await client.exchange({"type": "input_audio_buffer.commit"}))
    assert fake.session.conversation == [CallerTurn("Hello")]


async def test_seeded_items_make_the_conversation(autojump_clock):
    fake = FakeRealtime()
    async with session(fake) as client:
        await client.exchange(
            message("user", "Hi"),
            create(type="function_call", call_id="c", name="f", arguments="{}"),
            create(type="function_call_output", call_id="c", output="1"),
            message("assistant", "Done", "output_text"),
            message("system", "Be brief") | {"previous_item_id": "root"},
        )
    assert fake.session.conversation == [Note("Be brief"), CallerTurn("Hi"), ToolUse("f", "{}", "1"), AgentTurn("Done")]


@pytest.mark.parametrize(
    ("messages", "code", "quoted"),
    [
        ([RESPOND, RESPOND], "conversation_already_has_active_response", True),
        ([{"type": "response.cancel"}], "response_cancel_not_active", True),
        ([RESPOND, {"type": "response.cancel", "response_id": "x"}], "response_cancel_not_found", False),
        ([truncate("item_2", 121)], "invalid_value", False),
        ([truncate("item_2", 1.5)], "invalid_type", True),
        ([truncate("nothing", 0)], "item_truncate_invalid_item_id", True),
        ([message("user", "a", id="u"), truncate("u", 0)], "unsupported_content_type", False),
        ([append("", 0.09), {"type": "input_audio_buffer.commit"}], "input_audio_buffer_commit_empty", True),
        ([create(type="function_call_output", call_id="c", output="")], "invalid_tool_call_id", False),
        ([create(type="function_call", call_id="c" * 33, name="f", arguments="")], "string_above_max_length", True),
        ([message("user", "a", id="a:b")], "invalid_value", True),
        ([message("user", "a", id="item_2")], "item_create_duplicate_item_id", True),
        ([message("assistant", "a")], "invalid_value", True),
        ([create(type="message", role="user", content=[])], "invalid_value", True),
        ([{"type": "conversation.item.delete", "item_id": "x"}], "item_delete_invalid_item_id", True),
        ([update(temperature=1)], "unknown_parameter", True),
        ([{"type": "session.update", "session": {}}], "missing_required_parameter", True),
        ([update(audio={"input": {"format": {"type": "audio/pcmu", "rate": 8000}}})], "unknown_parameter", True),
        ([update(audio={"input": {"format": {"type": "audio/pcm", "rate": 16000}}})], "invalid_value", True),
        ([update(audio={"output": {"speed": 9}})], "invalid_value", True),
        ([update(audio={"output": {"voice": "cedar"}})], "cannot_update_voice", False),
        ([update(output_modalities=["audio", "text"])], "invalid_value", True),
        ([{"type": "input_audio_buffer.append", "audio": "!"}], "invalid_value", True),
        ([{"type": "response.begin"}], "invalid_value", True),
    ],
)
async def test_a_refusal_is_an_error_event_and_the_session_goes_on(autojump_clock, messages, code, quoted):
    fake = FakeRealtime(["Hi", Hang()])
    async with session(fake, turn_detection=None) as client:
        await client.exchange(RESPOND, wait=1)
        [event] = of("error", await client.exchange(*(each | {"event_id": "e"} for each in messages)))
        assert (event["error"]["code"], event["error"]["event_id"]) == (code, "e" if quoted else None)
        assert [refusal.split(":")[0] for refusal in fake.refusals] == [code]
        assert of("session.updated", await client.exchange(update()))


@pytest.mark.parametrize(
    ("headers", "fault", "code", "close"),
    [
        ({}, None, "invalid_api_key", 3000),
        ({"Authorization": "Bearer other"}, None, "invalid_api_key", 3000),
        (KEY, "key", "invalid_api_key", 3000),
        (KEY, "quota", "insufficient_quota", 1013),
        (KEY | {"OpenAI-Beta": "realtime=v1"}, None, "beta_api_shape_disabled", 4000),
    ],
)
async def test_a_client_is_turned_away_after_the_upgrade(autojump_clock, headers, fault, code, close):
    fake = FakeRealtime()
    fake.api_key, fake.account_fault = "k", fault
    async with connect(fake, headers, validate) as client:
        [event] = await client.exchange(update())
    assert (event["error"]["code"], client.closed.code) == (code, close)
    assert client.closed.reason.endswith(code)


async def test_the_session_expires_after_an_hour_with_no_warning(autojump_clock):
    async with session(FakeRealtime()) as client:
        assert await client.exchange(wait=3599) == []
        [event] = await client.exchange(wait=2)
    assert (event["error"]["code"], client.closed.code) == ("session_expired", 1001)


async def test_connects_are_refused_then_hang_then_work(autojump_clock):
    fake = FakeRealtime()
    fake.refuse_connects(status=429)
    fake.hang_connects()
    with pytest.raises(ConnectFailed) as refusal:
        async with session(fake):
            pass
    with pytest.raises(trio.TooSlowError), trio.fail_after(100):
        async with session(fake):
            pass
    async with session(fake):
        assert (refusal.value.status, fake.connects, fake.session.open) == (429, [0, 0, 100], True)
    assert not fake.session.open


async def test_a_mute_session_answers_only_pings(autojump_clock):
    fake = FakeRealtime(["Kept"])
    async with session(fake) as client:
        fake.session.mute()
        fake.session.slow_pongs(30)
        asked = trio.current_time()
        client.socket.ping()
        assert await client.exchange(RESPOND, wait=60) == []
        assert client.socket.last_heard == asked + 30
    assert len(fake.replies) == 1


async def test_a_session_that_stops_reading_congests_the_client_and_catches_up(autojump_clock):
    fake = FakeRealtime()
    async with session(fake) as client:
        fake.session.stop_reading()
        assert await client.exchange(append("Hello"), append("", 1)) == []
        assert client.socket.congested
        fake.session.resume_reading()
        assert of("committed", await client.exchange())


async def test_events_can_be_duplicated_injected_and_delayed(autojump_clock):
    fake = FakeRealtime([CallTool("f")])
    async with session(fake) as client:
        fake.session.duplicate, fake.latency = True, 1
        fake.session.inject({"type": "rate_limits.updated", "event_id": "x", "rate_limits": []})
        assert await client.exchange(RESPOND, wait=0.9) == []
        fake.session.abort()
        events = await client.exchange(wait=2)
    assert [len(of(kind, events)) for kind in ("limits.updated", "arguments.delta", "arguments.done")] == [1, 1, 2]
    assert client.closed.code == 1006
