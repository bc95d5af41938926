import json
from base64 import b64decode, urlsafe_b64encode
from contextlib import asynccontextmanager

import pytest

from brisvox._types.entries import AgentTurn, CallerTurn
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


def audio(text, silence=0.5):
    data = urlsafe_b64encode(speak(text, PCM_8K).audio + bytes(PCM_8K.size(silence))).decode()
    return {"realtimeInput": {"audio": {"data": data, "mimeType": "audio/pcm;rate=8000"}}}


def content(role, text, complete):
    return {"clientContent": {"turns": [{"role": role, "parts": [{"text": text}]}], "turnComplete": complete}}


def answer(call_id, **more):
    return {"toolResponse": {"functionResponses": [{"id": call_id, "name": "f", "response": {"output": 1}, **more}]}}


def kinds(messages):
    return [next(iter(message.get("serverContent", message))) for message in messages]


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
        ([setup(**tools(parameters={"properties": {"a": {"additionalProperties": False}}}))], "additionalProperties"),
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
