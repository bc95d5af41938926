"""What OpenAI's service and compatible servers are known to do, played by the fake."""

import pytest
import trio

from brisvox import CallerTurn, ConfigError, ProviderError
from brisvox._cli.check_probe import open_probe
from brisvox._types import commands as c, signals as s
from brisvox._types.tools import ToolSpec
from brisvox.audio import MULAW, PCM_24K
from brisvox.providers import OpenAIRealtime
from brisvox.providers._openai.faults import rate_limit_wait
from brisvox.providers._openai.inbound import Error
from brisvox.testing import CallTool, FakeRealtime, FakeXai, Say, ScriptedProvider, speak
from tests.providers.bench import BOOK, KEY, config, connected
from tests.providers.calls import calling
from tests.providers.test_openai import SPEECH_STOPPED, created, done, error, realtime

END = ToolSpec("end_call", "End the call.", {"type": "object", "properties": {}})
BUSY = "conversation_already_has_active_response"
LOOPBACK = "ws://127.0.0.1:8765/v1/realtime"


@pytest.mark.parametrize(
    ("message", "seconds"),
    [
        ("Limit 40000, Used 39000. Please try again in 1m3s. Visit the site.", 63),
        ("Please try again in 7.5s.", 7.5),
        ("Please try again in 120ms.", 0.12),
        ("Please try again in 1h2m0.5s.", 3720.5),
        ("Please try again in 2m.", 120),
        ("Please retry after 20 seconds.", 20),
        ("Please try again in a while.", 0),
    ],
)
def test_a_stated_wait_is_read_in_any_unit(message, seconds):
    assert rate_limit_wait(Error(code="rate_limit_exceeded", message=message)) == pytest.approx(seconds)
    assert rate_limit_wait(Error(code="server_error", message=message)) is None


@pytest.mark.parametrize("form", ["failed", "no_wait", "error"])
async def test_a_rate_limit_in_any_form_fails_the_response_with_its_wait_and_keeps_the_session(form, autojump_clock):
    fake = FakeRealtime(["Now."])
    fake.rate_limit_form = form
    async with open_probe(fake.provider(), "Help.") as probe:
        fake.rate_limit(63)
        request = probe.request()
        asked = await probe.answer()
        await probe.play(speak("Hello"))
        spoken = await probe.answer()
        await trio.sleep(spoken.done.retry_after)
        await probe.expect_speech("now", probe.request())
    assert (asked.started.request_id, asked.done.status, asked.done.retry_after) == (request, "failed", 63)
    assert (spoken.started.request_id, spoken.done.status) == (None, "failed")
    assert 60 < spoken.done.retry_after < 63


async def test_a_rate_limit_before_the_setup_is_accepted_passes_its_wait_on():
    async with realtime(accept=False) as bench:
        await bench.feed(error("rate_limit_exceeded", "Please try again in 1m3s."))
    assert (bench.error.permanent, bench.error.retry_after) == (False, 63)


async def test_a_refusal_that_comes_after_the_rival_has_ended_is_harmless(autojump_clock):
    fake = FakeRealtime(["Hello.", "Rival.", "Ours."])
    fake.delays["error"] = 1.5
    async with calling(fake.provider(), greeting="Greet.") as (call, caller, problems):
        await caller.hear()
        fake.latency = 0.01
        fake.session.model.respond()
        await call.reply("Speak.")
    assert [refusal.split(":")[0] for refusal in fake.refusals] == [BUSY]
    assert "".join(caller.heard) == "Hello.Rival.Ours."
    assert problems == []


async def test_a_late_refusal_is_not_put_on_a_newer_request():
    async with realtime() as bench:
        await bench.command(c.RequestResponse(1))
        await bench.feed(SPEECH_STOPPED, created(), done())
        await bench.command(c.CancelResponse(), c.RequestResponse(2))
        assert await bench.feed(error(BUSY)) == [s.RequestRefused(1)]
        assert await bench.command() == []


async def test_a_request_is_repeated_only_once_and_not_after_the_caller_speaks():
    async with realtime() as bench:
        [first] = await bench.command(c.RequestResponse(1))
        refusal = error(BUSY, event_id=first["event_id"])
        assert await bench.feed(refusal, refusal) == []
        [second] = await bench.command()
        assert second["response"] == first["response"]
        assert await bench.feed(error(BUSY, event_id=second["event_id"])) == [s.RequestRefused(1)]

        [third] = await bench.command(c.RequestResponse(2))
        await bench.feed({"type": "input_audio_buffer.speech_started"})
        assert await bench.feed(error(BUSY, event_id=third["event_id"])) == [s.RequestRefused(2)]
        assert await bench.command() == []


@pytest.mark.parametrize(
    ("options", "refused", "heard"),
    [({}, [], "Yes."), ({"reasoning": "low"}, [], "Hm. Yes."), ({}, ["none"], "Hm. Yes.")],
)
async def test_the_default_model_is_asked_for_no_preamble_and_still_answers_if_it_refuses(
    options, refused, heard, autojump_clock
):
    fake = FakeRealtime(["Yes."])
    fake.preamble = "Hm. "
    fake.refused_efforts = refused
    async with calling(OpenAIRealtime(api_key=KEY, dial=fake.dial, **options)) as (_, caller, problems):
        await caller.say("Well?")
        assert await caller.hear() == heard
    assert (len(fake.sessions), problems) == (1, [])


async def test_a_setup_that_is_refused_without_the_default_effort_too_fails_the_connect():
    async with realtime(accept=False) as bench:
        await bench.feed(error("invalid_value"))
        [plain] = await bench.command()
        await bench.feed(error("invalid_value"))
    assert "reasoning" not in plain["session"]
    assert bench.error.permanent


@pytest.mark.parametrize(
    "options", [{"model": "gpt-realtime-1.5"}, {"model": "gpt-realtime-2025-08-28"}, {"url": LOOPBACK}]
)
async def test_other_models_and_servers_are_asked_for_no_effort(options):
    async with realtime(**options) as bench:
        assert "reasoning" not in bench.setup["session"]


async def test_languages_are_sent_as_iso_639_1(autojump_clock):
    fake = FakeRealtime()
    async with open_probe(fake.provider(languages=["en-US", "en-GB", "pt_BR"]), "Help."):
        assert fake.session.setup["audio"]["input"]["transcription"]["languages"] == ["en", "pt"]
    with pytest.raises(ConfigError, match="two-letter"):
        fake.provider(languages=["English"])
    unchecked = {"audio": {"input": {"transcription": {"languages": ["en-US"]}}}}
    with pytest.raises(ProviderError, match="refused the session's setup"):
        async with open_probe(fake.provider(extra_setup=unchecked), "Help."):
            pass


async def test_a_slow_server_that_only_pretends_to_take_g711_holds_a_call(autojump_clock):
    fake = FakeRealtime([Say("Yes.", delay=12)])
    fake.pcm_only = True
    fake.ignores_truncation = True
    async with calling(OpenAIRealtime(url=LOOPBACK, api_key="none", dial=fake.dial)) as (call, caller, problems):
        await caller.say("Hello")
        assert await caller.hear() == "Yes."
    assert (call.report.transcript[0].text, problems) == ("Hello", [])


@pytest.mark.parametrize(
    ("options", "trusted"),
    [
        ({}, True),
        ({"url": "wss://eu.api.openai.com/v1/realtime"}, True),
        ({"url": "wss://contoso.openai.azure.com/openai/v1/realtime"}, True),
        ({"url": "wss://api.openai.com.example/v1/realtime"}, False),
        ({"url": LOOPBACK}, False),
        ({"url": LOOPBACK, "g711": True, "truncation": True}, True),
    ],
)
def test_g711_and_truncation_need_a_vendors_host_or_a_request(options, trusted):
    can = OpenAIRealtime(api_key=KEY, **options).capabilities
    assert (can.input_for(MULAW), can.may_ignore_truncation) == (MULAW if trusted else PCM_24K, not trusted)


@pytest.mark.parametrize("ignores", [False, True])
async def test_an_unknown_server_learns_what_was_heard_whether_or_not_it_truncates(autojump_clock, ignores):
    fake = FakeRealtime([Say("one two three four five", seconds=10), "Stopped."])
    fake.ignores_truncation = ignores
    async with calling(OpenAIRealtime(url=LOOPBACK, api_key="none", dial=fake.dial)) as (_, caller, problems):
        await caller.say("Count")
        await caller.wait_for_speech()
        await trio.sleep(3.3)
        await caller.say("Stop")
        await trio.sleep(5)

    known = str(fake.session.conversation)
    assert ('heard only this much: "one two"' in known, "five" in known, problems) == (True, ignores, [])


async def test_loopback_needs_no_key_and_gets_the_environments_only_on_request(vendor, monkeypatch):
    async with connected(vendor, api_key=None, url=LOOPBACK) as bench:
        assert bench.headers == {}
    monkeypatch.setenv(vendor.key_scheme.variable, KEY)
    async with connected(vendor, api_key=None, url=LOOPBACK) as bench:
        assert bench.headers == {}
    async with connected(vendor, api_key=None, url=LOOPBACK, send_key=True) as bench:
        assert KEY in str(bench.headers)


@pytest.mark.parametrize("make_fake", [FakeRealtime, FakeXai])
async def test_a_gateway_on_loopback_that_wants_the_key_is_explained(make_fake, autojump_clock):
    with pytest.raises(ProviderError, match="send_key"):
        async with open_probe(make_fake().provider(api_key=None), "Help."):
            pass


@pytest.mark.parametrize("make_fake", [ScriptedProvider, FakeRealtime, FakeXai])
@pytest.mark.parametrize(("withheld", "left"), [({"end_call"}, ["book"]), ({"end_call", "book"}, [])])
async def test_tools_are_withheld_from_one_response_only(make_fake, withheld, left, autojump_clock):
    both = (CallTool("end_call"), CallTool("book"))
    fake = make_fake([both, both])
    async with open_probe(fake.provider(), "Help.", tools=(END, BOOK)) as probe:
        greeting = await probe.completed(probe.request("Greet.", frozenset(withheld)))
        await probe.play(speak("Bye"))
        later = await probe.completed(None)
    assert [call.name for call in greeting.calls] == left
    assert [call.name for call in later.calls] == ["end_call", "book"]
    assert fake.refusals == []


async def test_withholding_follows_a_change_of_tools():
    async with realtime(config()) as bench:
        _, request = await bench.command(c.Reconfigure("", (END, BOOK)), c.RequestResponse(1, withheld={"end_call"}))
    assert [tool["name"] for tool in request["response"]["tools"]] == ["book"]


async def test_a_call_survives_events_in_the_real_services_order(autojump_clock):
    fake = FakeRealtime([("One moment.", CallTool("book", {"guests": 2})), "Booked."])
    fake.interleave = True
    fake.delays["conversation.item.input_audio_transcription.completed"] = 0.5
    async with calling(fake.provider()) as (call, caller, problems):
        await caller.say("For two.")
        await trio.sleep(4)
    order = [record.message["type"] for record in fake.session.sent]
    assert order.index("conversation.item.input_audio_transcription.delta") < order.index(
        "input_audio_buffer.committed"
    )
    assert order.index("response.function_call_arguments.delta") < order.index("response.output_audio.done")
    assert order[order.index("response.done") + 1] == "rate_limits.updated"
    assert order.index("response.done") < order.index("conversation.item.input_audio_transcription.completed")
    assert ("".join(caller.heard), problems) == ("One moment.Booked.", [])
    assert [entry.text for entry in call.report.transcript if isinstance(entry, CallerTurn)] == ["For two."]
    assert [record.outcome for record in call.report.tools] == ["succeeded"]
