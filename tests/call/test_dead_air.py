"""A caller who is owed an answer hears something, gets the answer if any provider can give it, and is told if not."""

from itertools import pairwise

import pytest
import trio

from brisvox import (
    MULAW,
    PCM_16K,
    Agent,
    CallFailed,
    CallOptions,
    ConfigError,
    Failure,
    Problem,
    ProviderConnected,
    ProviderLost,
    ProvidersFailed,
    Waiting,
    end_call,
    tool,
    transfer_tool,
)
from brisvox.audio import level_meter
from brisvox.testing import (
    CallTool,
    Empty,
    FakeGemini,
    FakeRealtime,
    Hang,
    Say,
    ScriptedCaller,
    ScriptedProvider,
    speak,
)
from tests.call.kit import LONG, ask, calling, longest_silence, seen, words

QUESTION = "When do you open?"


@tool(read_only=True, timeout=30)
async def slow() -> str:
    """Take a long time."""
    await trio.sleep(20)
    return "found"


async def keep_saying_hello(caller, every):
    """Until the agent speaks. Returns when the first "Hello?" ended."""
    await caller.say("Hello?")
    asked = trio.current_time()
    with trio.fail_after(90):
        while not (caller.chunks or caller.closed):
            await trio.sleep(every - 0.36)
            if not caller.chunks:
                await caller.say("Hello?")
    return asked


FAULTS = {
    "hangs": lambda fake: fake.replies.extend([Hang()] * 100),
    "never starts": lambda fake: fake.replies.extend([Hang(started=False)] * 100),
    "deaf": lambda fake: fake.go_deaf(1000),
    "dead socket": lambda fake: fake.session.mute(pongs=False),
    "outage": lambda fake: fake.outage(1000),
    "connects hang": lambda fake: (fake.hang_connects(100), fake.session.abort()),
    "rate limit": lambda fake: fake.rate_limit(25),
}


@pytest.mark.parametrize("every", [3, 4, 15])
@pytest.mark.parametrize("fault", FAULTS)
async def test_a_healthy_fallback_answers_an_impatient_caller_in_time(
    autojump_clock, wire_service, turns, fault, every
):
    fake = wire_service()
    async with calling([fake, ScriptedProvider()], turns=turns, caller=ScriptedCaller(frame=0.06)) as call:
        FAULTS[fault](fake)
        asked = await keep_saying_hello(call.line, every)

    assert call.line.chunks[0].due - asked < 20
    assert longest_silence(call.line, asked, call.line.chunks[0].due) <= 5


@pytest.mark.parametrize("fault", ["hangs", "deaf", "outage"])
async def test_with_no_fallback_a_lasting_fault_ends_in_a_tone(autojump_clock, wire_service, turns, fault):
    fake = wire_service()
    with pytest.raises(CallFailed):  # noqa: PT012
        async with calling(fake, turns=turns, caller=ScriptedCaller(frame=0.06)) as call:
            FAULTS[fault](fake)
            asked = await keep_saying_hello(call.line, 4)

    assert 30 < call.line.ended_at - asked < 75
    assert longest_silence(call.line, asked, call.line.ended_at) <= 5
    assert call.line.ended_at - call.line.sounds[-1].end < 0.5
    assert not call.line.sounds[-1].cut


async def test_a_provider_that_responds_but_hears_nothing_is_passed_over(autojump_clock):
    deaf, healthy = ScriptedProvider(name="deaf"), ScriptedProvider(["At nine."])
    deaf.vad_threshold = 1e9
    async with calling([deaf, healthy]) as call:
        await call.line.say(QUESTION)

        assert await call.line.hear(within=20) == "At nine."
    assert words(healthy.session.conversation) == [QUESTION, "At nine."]


async def test_noise_that_nobody_takes_for_speech_leaves_the_call_with_its_provider(autojump_clock):
    first, second = ScriptedProvider(name="first"), ScriptedProvider(name="second")
    first.vad_threshold = second.vad_threshold = 1e9
    async with calling([first, second], caller=ScriptedCaller(frame=0.1)) as call:
        await call.line.say("a lorry goes by")
        await trio.sleep(60)

    assert [event.provider for event in seen(call, ProviderConnected)] == ["first", "first", "second", "first"]
    assert call.line.sounds[-1].end < 20
    assert not call.line.heard
    assert not seen(call, Problem, ProviderLost)


async def test_a_caller_who_never_pauses_for_long_is_not_taken_for_a_fault(autojump_clock, service, turns):
    async with calling(service(lambda _: Say("I see.", delay=1.5)), turns=turns) as call:
        for _ in range(25):
            await call.line.say("and then")
            await trio.sleep(1.2)

        assert await call.line.hear() == "I see."
    assert not seen(call, Problem)
    assert not call.line.sounds


@pytest.mark.parametrize(("seconds", "status"), [(4, 503), (4, 429), (4, None), (29, 503)])
async def test_what_is_said_in_an_outage_is_answered_after_it(autojump_clock, service, turns, seconds, status):
    fake = service(["Hello Ada.", "At nine."])
    options = CallOptions(max_held_audio=5)
    async with calling(fake, turns=turns, options=options, caller=ScriptedCaller(frame=0.06, noise=0.002)) as call:
        await ask(call, "I am Ada")
        fake.outage(seconds, status)
        await call.line.say(QUESTION)
        asked = trio.current_time()
        await call.wait_idle()

        assert await call.line.hear(within=1) == "At nine."
    assert words(fake.session.conversation) == ["I am Ada", "Hello Ada.", QUESTION, "At nine."]
    assert longest_silence(call.line, asked, call.line.stretches[-1].start) <= 5


async def test_retry_after_is_honoured(autojump_clock, service):
    fake = service()
    async with calling(fake) as call:
        fake.outage(12, 429, retry_after=True)
        assert await ask(call, QUESTION) == "Okay."

    assert [round(later - earlier) for earlier, later in pairwise(fake.connects)] == [0, 12]


@pytest.mark.parametrize("service", [ScriptedProvider, FakeRealtime])
async def test_a_rate_limit_keeps_the_session_and_waits_as_told(autojump_clock, service, turns):
    fake = service(["At nine."])
    async with calling(fake, turns=turns) as call:
        fake.rate_limit(20)
        assert await ask(call, QUESTION) == "At nine."

    assert (len(fake.sessions), len(fake.session.model.requests)) == (1, 2)
    assert call.line.stretches[0].start == pytest.approx(20.1, abs=0.1)
    assert [problem.kind for problem in seen(call, Problem)] == ["rate_limited"]


@pytest.mark.parametrize("seconds", range(8, 28, 3))
async def test_a_limit_that_closes_each_session_costs_no_memory(autojump_clock, seconds):
    fake = FakeGemini(lambda conversation: "Ada" if "I am Ada" in str(conversation) else "Who?")
    async with calling(fake, caller=ScriptedCaller(frame=0.06)) as call:
        await ask(call, "I am Ada")
        fake.rate_limit(seconds)

        assert await ask(call, "Who am I?") == "Ada"


async def test_a_provider_that_was_passed_over_is_tried_again(autojump_clock):
    first, second = ScriptedProvider(["From the first."]), ScriptedProvider()
    async with calling([first, second]) as call:
        first.outage(10)
        second.outage(100)

        assert await ask(call, QUESTION) == "From the first."


async def test_a_slow_tool_has_a_soft_sound_that_is_no_utterance(autojump_clock, service):
    async with calling(service([CallTool("slow"), LONG, "Stopped."]), Agent("", [slow])) as call:
        await call.line.say("Look")
        await call.line.wait_for_speech()
        await trio.sleep(1)
        cut = await ask(call, "Stop")
        await call.wait_idle()

    [answer] = [entry for entry in call.report.transcript if getattr(entry, "interrupted", False)]
    assert answer.seconds == pytest.approx(call.line.stretches[0].clip.seconds, abs=0.01)
    assert call.line.heard == [cut, "Stopped."]
    assert words(call.report.transcript) == ["Look", answer.text, "Stop", "Stopped."]
    assert longest_silence(call.line, 0.5, call.line.stretches[0].start) <= 3.1
    assert all(sound.end <= call.line.stretches[0].start for sound in call.line.sounds)
    assert max(level_meter(MULAW)(sound.clip.audio) for sound in call.line.sounds) < 400


@pytest.mark.parametrize("clear", [True, False])
async def test_a_stalled_answer_gets_the_sound_and_loses_nothing(autojump_clock, clear):
    fake = ScriptedProvider([Say(LONG, stall_after=2, stall_for=5.3)])
    async with calling(fake, caller=ScriptedCaller(clear=clear, marks=clear)) as call:
        await call.line.say("Count")
        await trio.sleep(1)
        await call.wait_idle()

    assert len(call.line.sounds) == 1
    assert words(call.report.transcript) == ["Count", LONG]


async def test_an_agent_can_replace_the_sound_or_turn_it_off(autojump_clock):
    music = Waiting(sound=speak("la la ", PCM_16K), after=1, pause=0)
    async with calling(ScriptedProvider([CallTool("slow"), "Found."]), Agent("", [slow], waiting=music)) as call:
        assert await ask(call, "Look") == "Found."
    async with calling(ScriptedProvider([CallTool("slow"), "Found."]), Agent("", [slow], waiting=None)) as silent:
        assert await ask(silent, "Look") == "Found."

    [sound] = call.line.sounds
    assert sound.words.startswith("la la " * 40)
    assert not sound.gaps
    assert call.line.stretches[0].start - call.line.spoken[0].end < 20.7
    assert not silent.line.sounds


SORRY = speak("Sorry.")


@pytest.mark.parametrize("fault", ["reject_key", "exhaust_quota"])
async def test_a_permanent_error_gets_the_apology_and_the_fallback_number(autojump_clock, service, fault):
    fake = service()
    getattr(fake, fault)()
    agent = Agent("", greeting="Welcome.", failure=Failure(apology=SORRY, text="Sorry.", number="+15550123"))
    async with calling(fake, agent) as call:
        await call.wait()

    assert (call.line.heard, call.line.transferred_to) == (["Sorry."], "+15550123")
    assert words(call.report.transcript) == ["Sorry."]
    assert (call.report.end_reason, call.report.counters["providers_failed"]) == ("transferred", 1)


@pytest.mark.parametrize("transfer", ["refused", "impossible"])
async def test_a_fallback_number_that_cannot_be_reached_ends_in_the_tone(autojump_clock, transfer):
    fake, caller = ScriptedProvider(), ScriptedCaller(transfer=transfer == "refused")
    caller.refuse_transfer = True
    fake.reject_key()
    with pytest.raises(CallFailed, match="key"):
        async with calling(fake, Agent("", failure=Failure(number="+15550123")), caller=caller) as call:
            await call.wait()

    assert [sound.cut for sound in caller.sounds] == [False]


async def test_the_application_may_apologise_and_transfer_itself(autojump_clock, service):
    fake = service()
    async with calling(fake) as call:
        call.line.start_saying(QUESTION, 3)
        await trio.sleep(1)
        fake.exhaust_quota()
        fake.session.abort()
        async for event in call.events():
            if isinstance(event, ProvidersFailed):
                assert await call.reply("Apologise.") == "unspoken"
                assert await call.play(SORRY) == "heard"
                assert await call.transfer("+15550123")

    assert (call.line.heard, call.line.sounds) == (["Sorry."], [])


async def test_a_bug_in_a_provider_still_gets_the_tone(autojump_clock):
    class Broken(ScriptedProvider):
        async def run(self, config, listener):
            raise RuntimeError

    with pytest.raises(CallFailed, match="unexpected RuntimeError"):
        async with calling(Broken()) as call:
            await call.wait()

    assert len(call.line.sounds) == 1


@pytest.mark.parametrize(
    "make", [lambda: Failure(number="0123"), lambda: Failure(apology="sorry.wav"), lambda: Agent("", waiting=SORRY)]
)
def test_a_sound_or_number_that_cannot_be_used_is_refused_at_once(make):
    with pytest.raises(ConfigError):
        make()


@pytest.mark.parametrize("transcript_delay", [0, 2])
async def test_words_that_get_an_empty_answer_are_asked_about_again(autojump_clock, service, turns, transcript_delay):
    fake = service([Empty(), Empty(), "At nine."])
    fake.transcript_delay = transcript_delay
    async with calling(fake, turns=turns) as call:
        await call.line.say(QUESTION)

        assert await call.line.hear(within=5) == "At nine."


async def test_empty_answers_are_not_asked_for_for_ever(autojump_clock):
    fake = FakeGemini(lambda _: Empty())
    with pytest.raises(CallFailed, match="no output"), trio.fail_after(45):  # noqa: PT012
        async with calling(fake) as call:
            await call.line.say(QUESTION)
            await call.wait()


async def test_a_line_that_sends_nothing_in_silence_is_answered_as_soon(autojump_clock, service, turns):
    delays = []
    for suppress in (False, True):
        async with calling(service(["At nine."]), turns=turns) as call:
            call.line.suppress_silence = suppress
            await trio.sleep(7)
            assert await ask(call, QUESTION) == "At nine."
        delays.append(call.line.stretches[0].start - call.line.spoken[0].end)
        assert words(call.report.transcript) == [QUESTION, "At nine."]

    assert delays[1] == pytest.approx(delays[0], abs=0.1)


async def test_speech_that_the_network_holds_up_is_still_one_turn(autojump_clock, service):
    async with calling(service(["At nine."])) as call:
        call.line.start_saying(QUESTION, 2)
        await trio.sleep(0.5)
        call.line.stall(0.9)
        await call.line.hear()

    assert words(call.report.transcript) == [QUESTION, "At nine."]


async def test_a_long_goodbye_is_not_cut(autojump_clock, service):
    async with calling(service([Say(LONG, seconds=20, speed=1.1)])) as call:
        await call.hang_up("Say goodbye.")

    assert (call.line.heard, call.line.sounds) == ([LONG], [])


async def test_a_goodbye_that_never_comes_is_replaced_by_the_tone(autojump_clock, service):
    async with calling(service(lambda _: Hang())) as call:
        await call.hang_up("Say goodbye.")

    assert call.report.end_reason == "hung_up"
    assert 15 < call.report.seconds < 17
    assert call.line.ended_at - call.line.sounds[-1].end < 0.5


async def test_a_server_that_must_stop_gets_a_goodbye(autojump_clock, service):
    async with calling(service(["Please call again."])) as call:
        call.line.request_goodbye()
        await call.wait()

    assert (call.line.heard, call.report.end_reason) == (["Please call again."], "closed")


@pytest.mark.parametrize(("name", "arguments"), [("end_call", {}), ("transfer", {"destination": "desk"})])
async def test_a_greeting_cannot_end_or_move_the_call(autojump_clock, service, name, arguments):
    agent = Agent("", [end_call, transfer_tool({"desk": "+15550123"})], greeting="Welcome the caller.")
    async with calling(service([CallTool(name, arguments), "Welcome."]), agent) as call:
        await call.line.hear()
        await trio.sleep(5)

        assert not call.line.closed
