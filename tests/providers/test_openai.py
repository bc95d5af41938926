from functools import partial

import pytest

from brisvox import AgentTurn, CallerTurn, Note, ToolUse, Usage
from brisvox._types import commands as c, signals as s
from brisvox._types.tools import ToolAnswer, ToolCall
from brisvox.audio import ALAW, MULAW
from brisvox.providers import OpenAIRealtime
from tests.providers.bench import BOOK, KEY, SCHEMA, b64, config, connected

realtime = partial(connected, OpenAIRealtime)
CALL = ToolCall("call_1", "book", '{"guests":2}')
CALL_FIELDS = {"call_id": "call_1", "name": "book", "arguments": '{"guests":2}'}
ARGUMENTS_DONE = {"type": "response.function_call_arguments.done", "response_id": "r1", **CALL_FIELDS}
SPEECH_STOPPED = {"type": "input_audio_buffer.speech_stopped", "audio_end_ms": 900, "item_id": "u1"}


def created(id="r1", **fields):
    return {"type": "response.created", "response": {"id": id, "status": "in_progress", "metadata": None, **fields}}


def done(id="r1", status="completed", **fields):
    return {"type": "response.done", "response": {"id": id, "status": status, "status_details": None, **fields}}


def output(kind, **fields):
    return {"type": f"response.{kind}", "response_id": "r1", "item_id": "a1", "content_index": 0, **fields}


def call_item(status="completed"):
    return {"type": "function_call", "id": "f1", "status": status, **CALL_FIELDS}


def error(code, message="No.", **fields):
    return {"type": "error", "error": {"type": "invalid_request_error", "code": code, "message": message, **fields}}


def committed(item):
    return {"type": "input_audio_buffer.committed", "item_id": item, "previous_item_id": None}


def transcription(item, outcome="completed", **fields):
    return {"type": f"conversation.item.input_audio_transcription.{outcome}", "item_id": item, **fields}


async def test_the_default_setup():
    async with realtime(config(tools=(BOOK,), input_format=MULAW, output_format=ALAW)) as bench:
        assert bench.url == "wss://api.openai.com/v1/realtime?model=gpt-realtime-2.1"
        assert bench.setup["session"] == {
            "type": "realtime",
            "instructions": "Be brief.",
            "tools": [{"type": "function", "name": "book", "description": "Book a table.", "parameters": SCHEMA}],
            "output_modalities": ["audio"],
            "reasoning": {"effort": "none"},
            "audio": {
                "input": {
                    "format": {"type": "audio/pcmu"},
                    "transcription": {"model": "gpt-transcribe"},
                    "turn_detection": {"type": "server_vad", "create_response": True, "interrupt_response": True},
                },
                "output": {"format": {"type": "audio/pcma"}},
            },
        }


@pytest.mark.parametrize(
    ("options", "field", "expected"),
    [
        ({"threshold": 0.7}, "turn_detection", {"threshold": 0.7}),
        ({"end_silence": 0.35}, "turn_detection", {"silence_duration_ms": 350}),
        ({"prefix_padding": 0}, "turn_detection", {"prefix_padding_ms": 0}),
        ({"turn_detection": "semantic", "eagerness": "low"}, "turn_detection", {"eagerness": "low"}),
        ({"turn_detection": "semantic"}, "turn_detection", {"type": "semantic_vad"}),
        ({"languages": "tr", "keywords": ["Oslo"]}, "transcription", {"languages": ["tr"], "keywords": ["Oslo"]}),
        ({"transcription": "whisper-1", "languages": ["tr"]}, "transcription", {"language": "tr"}),
        ({"noise_reduction": "far_field"}, "noise_reduction", {"type": "far_field"}),
    ],
)
async def test_listening_options_reach_the_setup(options, field, expected):
    async with realtime(**options) as bench:
        assert expected.items() <= bench.setup["session"]["audio"]["input"][field].items()


async def test_manual_turns_no_transcription_the_agents_voice_and_extra_fields():
    extra = {"reasoning": {"effort": "low"}, "audio": {"output": {"speed": 1.2}}}
    options = {"turn_detection": "manual", "transcription": None, "voice": "marin", "extra_setup": extra}
    async with realtime(config(voice="cedar"), **options) as bench:
        session, pcm = bench.setup["session"], {"type": "audio/pcm", "rate": 24000}
        assert session["audio"]["input"] == {"format": pcm, "turn_detection": None}
        assert session["audio"]["output"] == {"format": pcm, "voice": "cedar", "speed": 1.2}
        assert session["reasoning"] == {"effort": "low"}


@pytest.mark.parametrize(
    ("query", "dialled"), [("", "?model=a%26b"), ("?x=1", "?x=1&model=a%26b"), ("?model=mine", "?model=mine")]
)
async def test_the_model_joins_a_custom_url_unless_it_names_one(query, dialled):
    async with realtime(model="a&b", url=f"wss://127.0.0.1/v1{query}") as bench:
        assert bench.url == f"wss://127.0.0.1/v1{dialled}"


async def test_a_manual_turn_is_committed_after_its_audio():
    async with realtime(turn_detection="manual") as bench:
        bench.session.send(c.StartTurn())
        bench.session.send_audio(b"\xff\xfe")
        assert await bench.command(c.CommitTurn()) == [
            {"type": "input_audio_buffer.clear"},
            {"type": "input_audio_buffer.append", "audio": "//4="},
            {"type": "input_audio_buffer.commit"},
        ]


async def test_history_keeps_its_roles_and_gets_short_unique_call_ids():
    use = ToolUse("book", "{}", '"ok"')
    async with realtime() as bench:
        sent = await bench.command(c.AddHistory((CallerTurn("Hi"), AgentTurn("Yes"), Note("VIP"), use)))
        sent += await bench.command(c.AddHistory((use,)))
    items = [message["item"] for message in sent]
    assert [(item["role"], *item["content"][0].values()) for item in items[:3]] == [
        ("user", "input_text", "Hi"),
        ("assistant", "output_text", "Yes"),
        ("system", "input_text", "[note] VIP"),
    ]
    assert [(item["type"], item["call_id"]) for item in items[3:]] == [
        (kind, call_id) for call_id in ("past_1", "past_2") for kind in ("function_call", "function_call_output")
    ]


async def test_tool_outputs_go_before_the_request():
    async with realtime() as bench:
        answer, request = await bench.command(c.AnswerTools((ToolAnswer(CALL, '"ok"'),)), c.RequestResponse(1))
    assert answer["item"] == {"type": "function_call_output", "call_id": "call_1", "output": '"ok"'}
    assert request["type"] == "response.create"
    assert list(request["response"]) == ["metadata"]


async def test_a_requests_instructions_add_to_the_sessions_latest():
    async with realtime() as bench:
        update, request = await bench.command(c.Reconfigure("Be kind.", ()), c.RequestResponse(1, "Greet.", False))
    assert update["session"] == {"type": "realtime", "instructions": "Be kind.", "tools": []}
    assert request["response"]["instructions"] == "Be kind.\n\nGreet."
    assert request["response"]["tool_choice"] == "none"


@pytest.mark.parametrize(("seconds", "ms"), [(2.4509, 2450), (0.0, 0), (3.0, 3000)])
async def test_truncation_is_in_whole_milliseconds_rounded_down(seconds, ms):
    async with realtime() as bench:
        assert await bench.command(c.Truncate("a1", seconds, "")) == [
            {"type": "conversation.item.truncate", "item_id": "a1", "content_index": 0, "audio_end_ms": ms}
        ]


async def test_a_cancel_names_the_active_response():
    async with realtime() as bench:
        await bench.feed(created())
        assert await bench.command(c.CancelResponse()) == [{"type": "response.cancel", "response_id": "r1"}]
        await bench.feed(done(status="cancelled"))
        assert await bench.command(c.CancelResponse()) == [{"type": "response.cancel"}]


async def test_a_spoken_turn():
    async with realtime() as bench:
        assert await bench.feed(
            {"type": "input_audio_buffer.speech_started", "audio_start_ms": 0, "item_id": "u1"},
            SPEECH_STOPPED,
            committed("u1"),
            {"type": "conversation.item.added", "item": {"id": "u1", "type": "message"}},
            created(),
            output("output_audio_transcript.delta", delta="Hi", obfuscation="x"),
            output("output_audio.delta", delta=b64(b"\1\2\3")),
            output("output_audio.done"),
            output("output_audio_transcript.done", transcript="Hi"),
            output("output_item.done", item={"type": "message", "status": "completed"}),
            done(),
            transcription("u1", transcript="Hello\n", usage={"type": "duration", "seconds": 2}),
        ) == [
            s.SpeechStarted(),
            s.SpeechStopped(),
            s.TurnCommitted("u1"),
            s.ResponseStarted("r1"),
            s.AgentText("r1", "a1", "Hi"),
            s.AgentAudio("r1", "a1", b"\1\2\3"),
            s.AgentAudioDone("r1", "a1"),
            s.ResponseDone("r1"),
            s.CallerText("u1", "Hello"),
            s.UsageReported(Usage(transcription_seconds=2)),
        ]


async def test_late_transcripts_name_their_own_turns():
    async with realtime() as bench:
        await bench.feed(committed("u1"), created(), done(), committed("u2"))
        assert await bench.feed(transcription("u2", transcript="two"), transcription("u1", transcript="one")) == [
            s.CallerText("u2", "two"),
            s.CallerText("u1", "one"),
        ]


async def test_a_failed_transcription_closes_its_turn_and_says_why():
    async with realtime() as bench:
        assert await bench.feed(transcription("u1", "failed", error={"code": "DeploymentNotFound"})) == [
            s.CallerText("u1", "", failed=True),
            s.ProviderWarning("transcription_failed.DeploymentNotFound"),
        ]


async def test_the_habits_of_compatible_servers():
    async with realtime() as bench:
        assert await bench.feed(
            transcription("u1", transcript="He", status="in_progress"),
            output("output_audio_transcript.done", transcript="All at once"),
            {**done(status_details="unimplemented"), "usage": {"output_tokens": 3}},
        ) == [
            s.CallerText("u1", "He", final=False),
            s.AgentText("r1", "a1", "All at once"),
            s.ResponseDone("r1"),
            s.UsageReported(Usage(output_text=3)),
        ]


async def test_cached_tokens_are_not_counted_twice():
    cached = {"cached_tokens": 50, "cached_tokens_details": {"text_tokens": 40, "audio_tokens": 10}}
    usage = {
        "input_tokens": 100,
        "output_tokens": 90,
        "input_token_details": {"text_tokens": 60, "audio_tokens": 40, **cached},
        "output_token_details": {"text_tokens": 15, "audio_tokens": 75},
    }
    async with realtime() as bench:
        assert (await bench.feed(done(usage=usage)))[-1] == s.UsageReported(Usage(20, 30, 40, 10, 15, 75))
        assert await bench.feed(done(usage={"input_tokens": "many"})) == [
            s.ResponseDone("r1"),
            s.ProviderWarning("malformed_message"),
        ]


ITEM_DONE = output("output_item.done", item=call_item())


@pytest.mark.parametrize(
    "events",
    [
        [ARGUMENTS_DONE, done()],
        [ITEM_DONE, done()],
        [done(output=[call_item()])],
        [{**ARGUMENTS_DONE, "name": None}, ITEM_DONE, done()],
        [ARGUMENTS_DONE, ITEM_DONE, ARGUMENTS_DONE, ITEM_DONE, done(output=[call_item()])],
    ],
)
async def test_a_tool_call_is_delivered_once_from_whichever_event_has_it(events):
    async with realtime() as bench:
        assert (await bench.feed(created(), *events))[1:] == [s.ToolCalled("r1", CALL), s.ResponseDone("r1")]


async def test_a_call_that_a_cancel_cut_short_is_not_delivered():
    cut, details = call_item("incomplete"), {"type": "cancelled", "reason": "turn_detected"}
    async with realtime() as bench:
        await bench.feed(created())
        assert await bench.feed(
            ARGUMENTS_DONE,
            output("output_item.done", item=cut),
            done(status="cancelled", status_details=details, output=[cut]),
        ) == [s.ResponseDone("r1", "cancelled", "turn_detected")]


async def test_metadata_tells_our_responses_from_the_vads():
    async with realtime() as bench:
        [request] = await bench.command(c.RequestResponse(7))
        assert await bench.feed(created(**request["response"])) == [s.ResponseStarted("r1", 7)]
        await bench.command(c.RequestResponse(8))
        assert await bench.feed(created("r2")) == [s.ResponseStarted("r2", None)]


async def test_without_metadata_a_response_is_ours_unless_the_vads_is_due():
    async with realtime() as bench:
        await bench.command(c.RequestResponse(1))
        signals = await bench.feed(SPEECH_STOPPED, created(), done(), created("r2"), done("r2"), created("r3"))
    assert [signal.request_id for signal in signals if isinstance(signal, s.ResponseStarted)] == [None, 1, None]


@pytest.mark.parametrize("quoted", [True, False])
async def test_a_request_that_lost_the_race_is_refused(quoted):
    async with realtime() as bench:
        [request] = await bench.command(c.RequestResponse(3))
        await bench.feed(SPEECH_STOPPED, created())
        refusal = error("conversation_already_has_active_response", event_id=request["event_id"] if quoted else None)
        assert await bench.feed(refusal) == [s.RequestRefused(3)]
        assert await bench.feed(error("conversation_already_has_active_response")) == []


async def test_a_request_refused_for_another_reason_is_reported_too():
    async with realtime() as bench:
        [request] = await bench.command(c.RequestResponse(3))
        refusal = error("invalid_value", event_id=request["event_id"])
        assert await bench.feed(refusal) == [s.ProviderWarning("invalid_value"), s.RequestRefused(3)]


@pytest.mark.parametrize(
    "race",
    [
        error("response_cancel_not_active"),
        error("response_cancel_not_found"),
        error("input_audio_buffer_commit_empty"),
        error("item_truncate_invalid_item_id"),
        error("unsupported_content_type"),
        error("invalid_value", "Audio content of 2450ms is already shorter than 3000ms"),
        error(None, "Cancellation failed: no active response found"),
    ],
)
async def test_a_harmless_error_in_mid_answer_changes_nothing(race):
    async with realtime() as bench:
        await bench.feed(created())
        assert await bench.feed(race, output("output_audio.delta", delta="AAAA"), done()) == [
            s.AgentAudio("r1", "a1", bytes(3)),
            s.ResponseDone("r1"),
        ]


@pytest.mark.parametrize(
    ("code", "shown"),
    [("invalid_tool_call_id", "invalid_tool_call_id"), (KEY, "unrecognised"), ("my pin is 4711", "unrecognised")],
)
async def test_other_errors_are_passed_on_by_code_alone(code, shown):
    async with realtime() as bench:
        failed = done(status="failed", status_details={"error": {"code": code, "message": KEY}})
        assert await bench.feed(error(code, KEY), failed) == [
            s.ProviderWarning(shown),
            s.ResponseDone("r1", "failed", shown),
        ]


@pytest.mark.parametrize(
    ("event", "words", "permanent"),
    [
        (error("invalid_api_key", f"Incorrect API key provided: {KEY}"), "OPENAI_API_KEY", True),
        (done(status="failed", status_details={"error": {"type": "insufficient_quota"}}), "billing", True),
        (error("session_expired"), "expired", False),
    ],
)
async def test_errors_that_end_the_session(event, words, permanent):
    async with realtime() as bench:
        await bench.feed(event)
        assert bench.far.closed
    assert words in str(bench.error)
    assert KEY not in str(bench.error)
    assert bench.error.permanent is permanent


@pytest.mark.parametrize(("code", "permanent"), [("invalid_value", True), ("server_error", False)])
async def test_an_error_before_the_setup_is_accepted_fails_the_connect(code, permanent):
    async with realtime(accept=False, reasoning="low") as bench:
        await bench.feed(error(code, KEY, param="session.tools[0].name"))
    assert f"{code} at session.tools[0].name" in str(bench.error)
    assert (bench.session, bench.error.permanent) == (None, permanent)


@pytest.mark.parametrize(
    ("code", "reason", "permanent"),
    [
        (1013, "insufficient_quota.insufficient_quota", True),
        (3000, "invalid_request_error.invalid_api_key", True),
        (1013, "try again later", False),
        (1001, "", False),
    ],
)
async def test_close_reasons(code, reason, permanent):
    async with realtime() as bench:
        assert (await bench.close(code, reason)).permanent is permanent
