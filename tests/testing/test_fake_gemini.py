import json
from base64 import b64decode, urlsafe_b64encode
from contextlib import asynccontextmanager

import pytest

from brisvox._types.entries import AgentTurn, CallerTurn, ToolUse
from brisvox.audio import PCM_8K, PCM_24K, Clip
from brisvox.testing import CallTool, Fail, FakeGemini, Say, speak, transcribe
from tests.testing.client import connect

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
KEY = {"x-goog-api-key": "k"}
MANUAL = {"realtimeInputConfig": {"automaticActivityDetection": {"disabled": True}}}
HISTORY = {"historyConfig": {"initialHistoryInClientContent": True}}
PROMPT = {"realtimeInput": {"text": "Go"}}


def validate(raw):
    from google.genai.types import LiveServerMessage

    message = json.loads(raw)
    if "voiceActivity" in message:  # the SDK renames this key
        message["voiceActivity"] = {"voiceActivityType": message["voiceActivity"]["type"]}
    LiveServerMessage.model_validate_json(json.dumps(message))


def setup(**more):
    return {"setup": {"model": "models/m", "inputAudioTranscription": {}, "outputAudioTranscription": {}, **more}}


def tools(**declaration):
    return {"tools": [{"functionDeclarations": [{"name": "f", **declaration}]}]}


def taking(schema):
    return setup(**tools(parameters={"type": "OBJECT", "properties": {"a": schema}}))


def thinking(model, level=None, **more):
    return setup(
        model=f"models/{model}", generationConfig={"thinkingConfig": {"thinkingLevel": level}} if level else {}, **more
    )


def handles(messages):
    updates = [message.get("sessionResumptionUpdate", {}) for message in messages]
    return [update["newHandle"] for update in updates if update]


def audio(text, silence=0.5):
    data = urlsafe_b64encode(speak(text, PCM_8K).audio + bytes(PCM_8K.size(silence))).decode()
    return {"realtimeInput": {"audio": {"data": data, "mimeType": "audio/pcm;rate=8000"}}}


def content(role, text, complete):
    return {"clientContent": {"turns": [{"role": role, "parts": [{"text": text}]}], "turnComplete": complete}}


def answer(call_id, **more):
    return {"toolResponse": {"functionResponses": [{"id": call_id, "name": "f", "response": {"output": 1}, **more}]}}


def kinds(messages):
    return [next(iter(message.get("serverContent", message)), "empty") for message in messages]


def words(messages):
    parts = [part for m in messages for part in m.get("serverContent", {}).get("modelTurn", {}).get("parts", [])]
    return transcribe(Clip(b"".join(b64decode(part["inlineData"]["data"]) for part in parts), PCM_24K))


@asynccontextmanager
async def session(fake, **options):
    async with connect(fake, KEY, validate) as client:
        assert await client.exchange(setup(**options)) == [{"setupComplete": {}}]
        yield client


async def test_a_turn_is_complete_only_when_it_would_have_played(autojump_clock):
    async with session(FakeGemini([Say("Hi", 2)])) as client:
        messages = await client.exchange(audio("Hello you"), wait=1.9)
        assert kinds(messages)[:5] == ["voiceActivity"] * 2 + ["inputTranscription"] * 2 + ["outputTranscription"]
        assert (words(messages), kinds(messages)[-1]) == ("Hi", "generationComplete")
        [last] = await client.exchange(wait=0.2)
    assert last["serverContent"] == {"turnComplete": True}
    assert last["usageMetadata"]["responseTokenCount"] > 0
    assert client.binary == {True}


@pytest.mark.parametrize("speed", [1, 100])
async def test_speech_interrupts_generation_and_playback(autojump_clock, speed):
    async with session(FakeGemini([Say("Hi", 5, speed=speed)])) as client:
        await client.exchange(PROMPT, wait=1.05)
        assert kinds(await client.exchange(audio("No", 0), wait=9)) == ["voiceActivity", "interrupted", "turnComplete"]


async def test_it_answers_by_itself_after_activity_ends(autojump_clock):
    fake = FakeGemini(["Hi"])
    async with session(fake, **MANUAL) as client:
        assert await client.exchange({"realtimeInput": {"activityStart": {}}}, audio("Hello")) == []
        assert words(await client.exchange({"realtimeInput": {"activityEnd": {}}}, wait=1)) == "Hi"
    assert fake.session.conversation[0] == CallerTurn("Hello")


async def test_blocking_calls_hold_the_turn_until_all_are_answered(autojump_clock):
    fake = FakeGemini([(CallTool("f", call_id="a"), CallTool("f", call_id="b")), "Done"])
    async with session(fake, **tools(behavior="BLOCKING")) as client:
        assert kinds(await client.exchange(PROMPT, wait=30)) == ["toolCall"]
        assert await client.exchange(answer("a"), wait=30) == []
        messages = await client.exchange(answer("b"), wait=1)
    assert (words(messages), kinds(messages).count("turnComplete")) == ("Done", 1)


@pytest.mark.parametrize(("scheduling", "said"), [("WHEN_IDLE", "Done"), ("SILENT", "")])
async def test_a_call_does_not_block_unless_declared_to(autojump_clock, scheduling, said):
    async with session(FakeGemini([CallTool("f", call_id="a"), "Done"]), **tools()) as client:
        assert kinds(await client.exchange(PROMPT)) == ["toolCall", "generationComplete", "turnComplete"]
        assert words(await client.exchange(answer("a", scheduling=scheduling), wait=1)) == said


async def test_an_interruption_withdraws_calls_and_their_answers_are_ignored(autojump_clock):
    fake = FakeGemini([CallTool("f", call_id="a")])
    async with session(fake, **tools(behavior="BLOCKING")) as client:
        await client.exchange(PROMPT)
        assert {"toolCallCancellation": {"ids": ["a"]}} in await client.exchange(audio("No", 0))
        assert await client.exchange(answer("a")) == []
    assert (client.closed, fake.session.model.answers) == (None, [])


@pytest.mark.parametrize(
    ("reply", "reason"), [(Fail(), "RESPONSE_REJECTED"), (CallTool("f", "{"), "MALFORMED_FUNCTION_CALL")]
)
async def test_a_failure_is_a_reason_on_the_turn(autojump_clock, reply, reason):
    async with session(FakeGemini([reply])) as client:
        [message] = await client.exchange(PROMPT)
    assert message["serverContent"] == {"turnComplete": True, "turnCompleteReason": reason}


async def test_realtime_input_is_ignored_until_history_is_closed(autojump_clock):
    fake = FakeGemini(["Yes"])
    async with session(fake, **HISTORY) as client:
        assert await client.exchange(content("user", "Hi", False), audio("Lost"), PROMPT, wait=5) == []
        assert await client.exchange(content("model", "Hello", True), wait=5) == []
        assert words(await client.exchange(audio("There?"), wait=1)) == "Yes"
    assert fake.session.conversation[:3] == [CallerTurn("Hi"), AgentTurn("Hello"), CallerTurn("There?")]
    assert len(fake.refusals) == 1


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([PROMPT], "setup must be the first"),
        ([setup(), setup()], "only the first"),
        ([setup(voice="Puck")], "unknown field 'setup.voice'"),
        ([setup() | PROMPT], "exactly one"),
        ([setup(), {"realtimeInput": {"activityStart": {}}}], "activity signals"),
        ([setup(**MANUAL), {"realtimeInput": {"audioStreamEnd": True}}], "audioStreamEnd"),
        ([setup(), content("system", "Hi", False)], "role"),
        ([setup(), answer("never-issued")], "no function call"),
        ([taking({"type": "OBJECT", "additionalProperties": False})], "additionalProperties"),
        *[
            ([taking({"type": "STRING", keyword: 1})], keyword)
            for keyword in ("uniqueItems", "propertyNames", "exclusiveMinimum", "multipleOf", "const", "oneOf", "$ref")
        ],
        ([taking({"type": ["STRING", "NULL"]})], "type"),
        ([taking({})], "no type"),
        ([taking({"type": "ARRAY"})], "no items"),
        ([taking({"type": "INTEGER", "enum": ["1"]})], "enum"),
        ([taking({"type": "STRING", "enum": [""]})], "enum"),
        ([taking({"type": "STRING", "format": "uuid"})], "format"),
        ([taking({"type": "OBJECT", "required": ["b"]})], "does not define"),
        ([taking({"anyOf": [{"type": "STRING"}], "description": "A"})], "beside anyOf"),
        ([thinking("gemini-3.8-live-extended-thinking")], "needs a thinking level"),
        ([thinking("gemini-3.8-live-extended-thinking", "MINIMAL")], "level MINIMAL"),
        ([thinking("gemini-3.8-live", "LOW")], "level LOW"),
        ([thinking("gemini-4-live", "LOW", **tools(behavior="BLOCKING"))], "blocking"),
        ([setup(model="models/gemini-2.5-flash"), {"contextUpdate": {}}], "contextUpdate"),
        ([setup(proactivity={"proactiveAudio": False})], "proactiveAudio"),
        ([setup(), {"realtimeInput": {"audio": {"data": "", "mimeType": "audio/pcmu"}}}], "mimeType"),
    ],
)
async def test_a_refusal_closes_the_connection(autojump_clock, messages, cause):
    fake = FakeGemini()
    async with connect(fake, KEY, validate) as client:
        await client.exchange(*messages)
    [refusal] = fake.refusals
    assert cause in refusal
    assert client.closed.code == 1007
    assert "invalid argument" in client.closed.reason


@pytest.mark.parametrize(
    ("headers", "fault", "code", "fragment"),
    [({}, None, 1007, "API key"), (KEY, "key", 1007, "API key"), (KEY, "quota", 1011, "quota")],
)
async def test_account_faults_pass_the_upgrade(autojump_clock, headers, fault, code, fragment):
    fake = FakeGemini()
    fake.account_fault = fault
    async with connect(fake, headers, validate) as client:
        assert await client.exchange(setup()) == []
    assert client.closed.code == code
    assert fragment in client.closed.reason


async def test_it_warns_before_the_connection_runs_out(autojump_clock):
    async with session(FakeGemini()) as client:
        assert await client.exchange(wait=541) == [{"goAway": {"timeLeft": "50s"}}]
        await client.exchange(wait=50)
    assert client.closed.code == 1008


async def test_context_can_be_updated(autojump_clock):
    fake = FakeGemini()
    async with session(fake) as client:
        await client.exchange({"contextUpdate": {"systemInstruction": {"parts": [{"text": "New"}]}, "tools": tools()}})
    assert (fake.session.instructions, fake.session.tools) == ("New", ["f"])


@pytest.mark.parametrize(("field", "arguments"), [("parameters", {"a": 1}), ("parametersJsonSchema", {})])
async def test_only_parameters_give_a_call_its_arguments(autojump_clock, field, arguments):
    declared = tools(**{field: {"type": "object", "properties": {"a": {"type": "integer"}}}})
    async with session(FakeGemini([CallTool("f", {"a": 1})]), **declared) as client:
        messages = await client.exchange(PROMPT)
    assert messages[0]["toolCall"]["functionCalls"][0]["args"] == arguments


@pytest.mark.parametrize(("form", "kind"), [("transcript", "outputTranscription"), ("text", "modelTurn")])
async def test_a_reply_can_have_words_and_no_audio(autojump_clock, form, kind):
    fake = FakeGemini(["Four", "Five"])
    fake.omit_audio(words=form)
    async with session(fake) as client:
        messages = await client.exchange(PROMPT, wait=1)
        assert kinds(messages) == [kind, "generationComplete", "turnComplete"]
        assert "Four" in str(messages[0])
        assert words(await client.exchange(PROMPT, wait=1)) == "Five"


async def test_without_detection_only_a_complete_turn_of_text_is_answered(autojump_clock):
    async with session(FakeGemini(["Hi"]), **MANUAL) as client:
        assert await client.exchange(PROMPT, content("user", "Well", False), wait=5) == []
        assert words(await client.exchange(content("user", "Go", True), wait=1)) == "Hi"


@pytest.mark.parametrize(
    ("model", "complete", "cut"),
    [("gemini-3.8-live", True, True), ("gemini-3.8-live", False, False), ("gemini-2.5-flash", False, True)],
)
async def test_text_just_after_a_result_can_cut_its_answer(autojump_clock, model, complete, cut):
    fake = FakeGemini([CallTool("f", call_id="a"), Say("Done", delay=0.3)])
    async with session(fake, model=f"models/{model}", **tools(behavior="BLOCKING")) as client:
        await client.exchange(PROMPT)
        messages = await client.exchange(answer("a"), content("user", "Also", complete), wait=2)
    assert ("interrupted" in kinds(messages), "Done" not in str(messages)) == (cut, cut)


@pytest.mark.parametrize(("model", "transcribed"), [("gemini-3.8-live", True), ("gemini-2.5-flash", False)])
async def test_newer_models_transcribe_the_caller_unasked(autojump_clock, model, transcribed):
    async with connect(FakeGemini(), KEY, validate) as client:
        messages = await client.exchange({"setup": {"model": f"models/{model}"}}, audio("Hi"), wait=1)
    assert ("inputTranscription" in kinds(messages)) is transcribed


async def test_only_trailing_audio_ends_a_turn(autojump_clock):
    async with session(FakeGemini(["Yes"]), model="models/gemini-3.8-live") as client:
        end = {"realtimeInput": {"audioStreamEnd": True}}
        assert kinds(await client.exchange(audio("Hi", 0), end, wait=30)) == ["voiceActivity"]
        messages = await client.exchange(audio(""), wait=1)
    assert kinds(messages)[:4] == ["inputTranscription", "voiceActivity", "empty", "empty"]
    assert words(messages) == "Yes"


@pytest.mark.parametrize(
    ("model", "level", "order"),
    [
        ("gemini-3.1-flash-live-preview", None, "toolCall | generationComplete turnComplete"),
        ("gemini-live-2.5-flash", None, "toolCall | generationComplete turnComplete generationComplete turnComplete"),
        (
            "gemini-3.8-live-extended-thinking",
            "LOW",
            "generationComplete turnComplete toolCall generationComplete turnComplete "
            "| generationComplete turnComplete",
        ),
    ],
)
async def test_each_family_orders_a_tool_round_in_its_own_way(autojump_clock, model, level, order):
    async with connect(FakeGemini([("Wait", CallTool("f", call_id="a")), "Done"]), KEY, validate) as client:
        before = await client.exchange(thinking(model, level, **tools()), PROMPT, wait=2)
        after = await client.exchange(answer("a"), wait=2)
    markers = [kind for kind in (*kinds(before), "|", *kinds(after)) if kind in order.split()]
    assert " ".join(markers) == order


async def test_an_old_model_thinks_in_text_and_reports_no_activity(autojump_clock):
    async with session(FakeGemini(), model="models/gemini-2.5-flash") as client:
        messages = await client.exchange(audio("Hi"), wait=1)
    assert kinds(messages)[:2] == ["inputTranscription", "modelTurn"]
    assert messages[1]["serverContent"]["modelTurn"]["parts"][0]["thought"] is True


@pytest.mark.parametrize(
    ("model", "remembered"), [("gemini-3.8-live", [ToolUse("f", "{}", '{"output": 1}')]), ("gemini-2.5-flash", [])]
)
async def test_only_newer_models_take_function_parts_as_history(autojump_clock, model, remembered):
    turns = [
        {"role": "model", "parts": [{"functionCall": {"id": "a", "name": "f"}}]},
        {"role": "user", "parts": [{"functionResponse": {"id": "a", "name": "f", "response": {"output": 1}}}]},
    ]
    fake = FakeGemini()
    async with session(fake, model=f"models/{model}", **HISTORY) as client:
        await client.exchange({"clientContent": {"turns": turns, "turnComplete": True}})
    assert (fake.session.conversation, client.closed is None) == (remembered, bool(remembered))


async def test_a_handle_brings_back_what_was_known_when_it_was_issued(autojump_clock):
    fake = FakeGemini(["Yes"])
    async with connect(fake, KEY, validate) as client:
        _, latest = handles(await client.exchange(setup(sessionResumption={}), audio("Hi"), wait=2))
        await client.exchange(content("user", "Later", False))
    async with connect(fake, KEY, validate) as client:
        assert {"setupComplete": {}} in await client.exchange(setup(sessionResumption={"handle": latest}))
    assert [entry.text for entry in fake.session.conversation] == ["Hi", "Yes"]


@pytest.mark.parametrize(("forgotten", "code"), [(True, 1008), (False, 1011)], ids=["unknown", "still open"])
async def test_a_handle_can_be_refused(autojump_clock, forgotten, code):
    fake = FakeGemini()
    async with connect(fake, KEY, validate) as first, connect(fake, KEY, validate) as second:
        [handle] = handles(await first.exchange(setup(sessionResumption={})))
        if forgotten:
            fake.forget_handles()
        assert await second.exchange(setup(sessionResumption={"handle": handle})) == []
    assert (second.closed.code, len(fake.refusals)) == (code, 1)
