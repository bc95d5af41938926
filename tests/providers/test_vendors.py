"""Azure, xAI and Vertex AI, each against a fake with its habits and refusals."""

import attrs
import pytest
import trio

from brisvox import AgentTurn, CallerTurn, ConfigError, ProviderError
from brisvox._cli.check_probe import open_probe
from brisvox._cli.loading import make_provider
from brisvox._types import commands as c, signals as s
from brisvox._types.tools import ToolSpec
from brisvox.providers import AzureRealtime, GeminiLive, OpenAIRealtime, VertexLive, XaiRealtime
from brisvox.testing import CallTool, FakeAzure, FakeVertex, FakeXai, Say, speak
from tests.providers.bench import KEY, config
from tests.providers.calls import calling

LONG = Say("one two three four five six seven eight nine ten", 8, speed=1.5)


async def connect(provider):
    async with open_probe(provider, "Help."):
        pass


@pytest.mark.parametrize("make_fake", [FakeAzure, FakeXai, FakeVertex])
async def test_a_greeting_a_tool_a_barge_in_and_a_reconnect(make_fake, turns, autojump_clock):
    fake = make_fake(["Hello.", CallTool("book", {"guests": 2}), LONG, "Yes?", "Still here."])
    fake.latency = 0.03
    async with calling(fake.provider(turn_detection=turns), greeting="Greet.") as (call, caller, problems):
        assert await caller.hear() == "Hello."
        await caller.say("For two.")
        await caller.wait_for_speech()
        await trio.sleep(2)
        await caller.say("Wait a bit.")
        assert "ten" not in await caller.hear()
        assert await caller.hear() == "Yes?"
        fake.session.drop()
        await fake.wait_for_session(2)
        await caller.say("Hello there?")
        assert await caller.hear() == "Still here."
    spoken = [entry for entry in call.report.transcript if isinstance(entry, CallerTurn | AgentTurn)]
    assert [turn.text for turn in spoken[1::2]] == ["For two.", "Wait a bit.", "Hello there?"]
    assert "table for 2" in str(fake.session.conversation)
    assert call.report.usage.output_audio > 0
    assert (fake.refusals, problems) == ([], [])


@pytest.mark.parametrize(("make_fake", "other"), [(FakeXai, OpenAIRealtime), (FakeVertex, GeminiLive)])
async def test_a_fake_refuses_the_parent_protocols_setup(make_fake, other, autojump_clock):
    with pytest.raises(ProviderError, match="setup"):
        await connect(other(api_key=KEY, dial=make_fake().dial))


async def test_xais_options_go_where_it_wants_them(monkeypatch, autojump_clock):
    monkeypatch.setenv("XAI_API_KEY", KEY)
    fake = FakeXai()
    options = {"voice": "ara", "languages": "pt-BR", "keywords": ["Oslo"], "reasoning": "none", "threshold": 0.6}
    await connect(attrs.evolve(make_provider("xai", None, None, False, options), dial=fake.dial))
    setup = fake.session.setup
    assert fake.session.url == "wss://api.x.ai/v1/realtime?model=grok-voice-latest"
    assert fake.session.headers == {"authorization": f"Bearer {KEY}"}
    assert (setup["voice"], setup["reasoning"], setup["turn_detection"]["threshold"]) == (
        "ara",
        {"effort": "none"},
        0.6,
    )
    assert setup["audio"]["input"] == {
        "format": {"type": "audio/pcmu"},
        "transcription": {"model": "grok-transcribe", "language_hint": "pt-BR", "keyterms": ["Oslo"]},
    }


@pytest.mark.parametrize(
    "options",
    [
        {"turn_detection": "semantic"},
        {"noise_reduction": "far_field"},
        {"speed": 0.5},
        {"reasoning": "low"},
        {"languages": ["en", "tr"]},
        {"keywords": ["x" * 51]},
    ],
)
def test_what_xai_lacks_is_refused_at_construction(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        XaiRealtime(api_key=KEY, **options)


def test_a_tool_named_like_one_of_xais_is_refused_before_the_call():
    with pytest.raises(ConfigError, match="web_search"):
        XaiRealtime(api_key=KEY).check(config(tools=(ToolSpec("web_search", "", {}),)))


async def test_xais_early_transcripts_wait_for_their_turn_and_are_corrected(autojump_clock):
    async with open_probe(FakeXai().provider(), "Help.") as probe:
        await probe.play(speak("Good day"))
    heard = [getattr(signal, "text", "committed") for signal in probe.seen(s.TurnCommitted | s.CallerText)]
    assert list(dict.fromkeys(heard)) == ["committed", "Um?", "Good", "Good day"]
    assert [said.text for said in probe.seen(s.CallerText) if said.final] == ["Good day"]


@pytest.mark.parametrize("by", ["speech", "cancel"])
async def test_a_response_that_xai_never_ends_is_ended_and_its_tools_come_back(by, autojump_clock):
    fake = FakeXai([Say("Late.", delay=5)])
    async with open_probe(fake.provider(), "Help.", tools=(ToolSpec("end_call", "", {}),)) as probe:
        probe.request(withheld=frozenset({"end_call"}))
        await trio.sleep(1)
        assert fake.session.tools == []
        if by == "speech":
            await probe.play(speak("Wait"), then_silence=0)
        else:
            probe.send(c.CancelResponse())
        assert (await probe.answer()).done.status == "cancelled"
    assert "response.done" not in [record.message["type"] for record in fake.session.sent]
    assert fake.session.tools == ["end_call"]


async def test_xais_harmless_errors_are_known_by_their_words(autojump_clock):
    fake = FakeXai([Say("Hello.", speed=1)])
    async with open_probe(fake.provider(), "Help.") as probe:
        probe.send(c.CancelResponse(), c.Truncate("gone", 1, ""))
        first = probe.request()
        await trio.sleep(0.1)
        second = probe.request()
        await probe.expect_speech("hello", first)
    assert probe.seen(s.RequestRefused) == [s.RequestRefused(second)]
    assert len(fake.refusals) == 3


@pytest.mark.parametrize("path", ["", "/", "/openai/v1/", "/openai/v1/realtime"])
async def test_azure_works_from_its_variables(path, monkeypatch, autojump_clock):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"https://contoso.openai.azure.com{path}")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    fake = FakeAzure()
    fake.deployments = ["voice"]
    await connect(attrs.evolve(make_provider("azure", "voice", None, False), dial=fake.dial))
    assert fake.session.url == "wss://contoso.openai.azure.com/openai/v1/realtime?model=voice"
    assert fake.session.headers == {"api-key": KEY}


@pytest.mark.parametrize(
    ("url", "remedy"),
    [
        (None, "AZURE_OPENAI_ENDPOINT"),
        ("http://contoso.example", "unencrypted"),
        ("wss://contoso.example/openai/realtime?api-version=1", "older protocol"),
    ],
)
def test_an_endpoint_that_cannot_work_on_azure_is_refused(url, remedy):
    with pytest.raises(ConfigError, match=remedy):
        AzureRealtime(api_key=KEY, url=url)


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("europe-west4", "europe-west4-aiplatform.googleapis.com"),
        ("global", "aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
    ],
)
async def test_vertexs_host_and_model_follow_the_location(location, host, monkeypatch, autojump_clock):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "test-project")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", location)
    fake = FakeVertex()
    fake.locations = [location]
    await connect(VertexLive("m", credentials=fake.tokens.fetch, dial=fake.dial))
    assert fake.session.url == f"wss://{host}/ws/google.cloud.aiplatform.v1beta1.LlmBidiService/BidiGenerateContent"
    assert fake.session.setup["model"] == f"projects/test-project/locations/{location}/publishers/google/models/m"


async def test_vertexs_express_mode_needs_only_a_key(monkeypatch, autojump_clock):
    monkeypatch.setenv("VERTEX_API_KEY", KEY)
    fake = FakeVertex()
    await connect(attrs.evolve(make_provider("vertex", "m", None, False), dial=fake.dial))
    assert (fake.session.headers, fake.session.setup["model"]) == (
        {"x-goog-api-key": KEY},
        "publishers/google/models/m",
    )


@pytest.mark.parametrize(("options", "remedy"), [({}, "GOOGLE_CLOUD_PROJECT"), ({"location": "a.example/"}, "region")])
def test_vertex_needs_a_project_and_a_plain_location(options, remedy):
    with pytest.raises(ConfigError, match=remedy):
        VertexLive(credentials=lambda: "token", **options)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"project": "another"}, "aiplatform.user"), ({"location": "us-east5"}, "not offered in us-east5")],
)
async def test_vertexs_refusals_say_what_to_change(options, remedy, autojump_clock):
    with pytest.raises(ProviderError, match=remedy) as raised:
        await connect(FakeVertex().provider(**options))
    assert raised.value.permanent
