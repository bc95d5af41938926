"""Whole calls on a model that listens while it speaks."""

import pytest
import trio

from brisvox import Agent, CallerTurn, CallFailed, CallOptions, Clip, Guardrail, Prices, Replace, end_call, open_call
from brisvox.audio import ALAW, MULAW, PCM_8K, PCM_16K, PCM_24K
from brisvox.testing import CallTool, Empty, Fail, FakeGemini, FakeRealtime, Hang, Say, ScriptedCaller
from tests.call.kit import longest_silence
from tests.duplex.kit import calling, fake_live, sent, shop, words

LONG = Say("one two three four five six seven eight", 3.4)
TEA = CallTool("add", {"item": "tea"})
PAY = CallTool("pay", {"item": "tea"})


@pytest.mark.parametrize("jitter", [0, 0.08])
@pytest.mark.parametrize("format", [MULAW, ALAW, PCM_8K, PCM_16K, PCM_24K], ids=str)
async def test_speech_is_heard_whole_and_without_gaps(autojump_clock, format, jitter):
    fake = fake_live(LONG, jitter=jitter)
    async with calling(fake, caller=ScriptedCaller(format, frame=0.1)) as (call, caller):
        await caller.say("Count")
        assert await caller.hear() == LONG.text
        await trio.sleep(1)

    assert caller.gaps == []
    assert words(call.report.transcript) == ["Count", LONG.text]
    assert format is PCM_8K or fake.session.audio.format == format


@pytest.mark.parametrize("transcript_delay", [0, 1.5])
async def test_a_backchannel_cuts_nothing(autojump_clock, transcript_delay):
    async with calling(fake_live(LONG, transcript_delay=transcript_delay)) as (call, caller):
        await caller.say("Count")
        await caller.wait_for_speech()
        await trio.sleep(1)
        await caller.say("mm-hm")
        await trio.sleep(10)

    assert (caller.heard, caller.clears, call.report.cuts) == ([LONG.text], [], ())
    assert words(call.report.transcript) == ["Count", LONG.text, "mm-hm"]
    assert call.report.delays == (pytest.approx(0.7, abs=0.15),)


@pytest.mark.parametrize("inside", [True, False])
async def test_a_tool_runs_beside_speech(autojump_clock, inside):
    fake = fake_live((TEA, LONG) if inside else LONG, *([] if inside else [TEA]), "Added.")
    async with calling(fake) as (call, caller):
        await caller.say("Tea")
        if not inside:
            await caller.wait_for_speech()
            fake.session.model.react()
        await trio.sleep(10)

    [answer] = sent(fake.session, "response.item.create")
    assert answer.at < caller.stretches[0].start + 1
    assert "".join(caller.heard) == LONG.text + "Added."
    assert len(sent(fake.session, "response.create")) == 1
    assert call.report.cuts == ()


async def test_a_turn_may_go_unanswered(autojump_clock):
    fake = fake_live(Empty())
    async with calling(fake) as (call, caller):
        await caller.say("Let me think")
        await trio.sleep(20)

    assert (caller.heard, caller.sounds, dict(call.report.counters)) == ([], [], {})
    assert {message["type"] for message in fake.session.messages} <= {"session.start", "session.close"}
    assert words(call.report.transcript) == ["Let me think"]


async def test_a_model_that_gives_way_leaves_only_what_it_said(autojump_clock):
    async with calling(fake_live(LONG, "Yes?")) as (call, caller):
        async with trio.open_nursery() as nursery:

            async def reply():
                assert await call.reply("Count.") == "cut"

            nursery.start_soon(reply)
            await caller.wait_for_speech()
            await trio.sleep(0.7)
            await caller.say("Wait a moment there", 1.5)
        await trio.sleep(4)

    said, *rest = words(call.report.transcript)
    assert caller.heard[0].startswith(said)
    assert 0 < len(said) < 20
    assert rest == ["Wait a moment there", "Yes?"]
    assert call.report.counters["barge_ins"] == 1


@pytest.mark.parametrize("use", [TEA, PAY])
@pytest.mark.parametrize("transcript_delay", [0, 1.2])
@pytest.mark.parametrize("holding_phrase", ["", "One moment."])
async def test_a_heard_confirmation_lets_a_tool_run_again(autojump_clock, use, transcript_delay, holding_phrase):
    runs = []
    fake = fake_live(
        use, "That is added.", use, "Two.", transcript_delay=transcript_delay, holding_phrase=holding_phrase
    )
    async with calling(fake, shop(runs)) as (_, caller):
        await caller.say("Tea")
        assert (await caller.hear()).endswith("That is added.")
        await trio.sleep(0.2)
        await caller.say("Another")
        await trio.sleep(5)

    assert runs == ["tea", "tea"]


@pytest.mark.parametrize("use", [TEA, PAY])
@pytest.mark.parametrize("after", [0.1, 1.0, 2.3])
@pytest.mark.parametrize("transcript_delay", [0, 2])
async def test_a_confirmation_that_is_talked_over_does_not(autojump_clock, use, after, transcript_delay):
    runs = []
    fake = fake_live(use, Say("That is added now", 3), use, "It is.", transcript_delay=transcript_delay)
    async with calling(fake, shop(runs)) as (call, caller):
        await caller.say("Tea")
        await caller.wait_for_speech()
        await trio.sleep(after)
        await caller.say("Did that work?")
        await trio.sleep(5)

    assert (runs, len(call.report.tools), caller.heard[-1]) == (["tea"], 2, "It is.")


async def test_a_holding_phrase_that_ends_after_the_result_confirms_nothing(autojump_clock):
    runs = []
    fake = fake_live((TEA, Say("One moment", 1.5, delay=0.8)), Say("That is added.", delay=3), TEA, "It is.")
    async with calling(fake, shop(runs)) as (call, caller):
        await caller.say("Tea")
        assert await caller.hear() == "One moment"
        await trio.sleep(0.6)
        await caller.say("Did that work?")
        await trio.sleep(8)

    assert (runs, len(call.report.tools)) == (["tea"], 2)


async def test_an_answer_to_what_was_said_while_a_tool_ran_confirms_nothing(autojump_clock):
    runs = []
    slow = CallTool("pay", {"item": "tea", "takes": 3})
    async with calling(fake_live(slow, Empty(), "I am here.", slow, "It is paid."), shop(runs)) as (call, caller):
        await caller.say("Tea")
        await trio.sleep(1.5)
        await caller.say("Hello?", 0.6)
        assert await caller.hear() == "I am here."
        await trio.sleep(1)
        await caller.say("Did that work?")
        await trio.sleep(8)

    assert (runs, len(call.report.tools), caller.heard[-1]) == (["tea"], 2, "It is paid.")


async def test_a_new_session_does_not_repeat_a_side_effect(autojump_clock):
    runs = []
    fake = fake_live(TEA, Say("That is added now", 3), TEA, "It is added.")
    async with calling(fake, shop(runs)) as (_, caller):
        await caller.say("Tea")
        await caller.wait_for_speech()
        fake.session.abort()
        await trio.sleep(8)

    assert (runs, caller.heard[-1]) == (["tea"], "It is added.")
    assert "added tea" in str(fake.session.setup["input"])


async def test_a_result_that_is_not_spoken_is_asked_for_and_a_paraphrase_is_not(autojump_clock):
    fake = fake_live(TEA, Empty(), "Added.", TEA, Say("Added.", delay=1), holding_phrase="Hm.")
    async with calling(fake) as (_, caller):
        await caller.say("Tea")
        await trio.sleep(8)
        fake.paraphrase = lambda answer: "All set."
        await caller.say("More")
        await trio.sleep(12)

    assert caller.heard == ["Hm.", "Added.", "Hm.", "All set."]


async def test_a_declined_greeting_goes_through_the_backend(autojump_clock):
    fake = fake_live("Welcome.", prompts_to_decline=1)
    async with calling(fake, shop([], greeting="Greet them.")) as (_, caller):
        assert await caller.hear(within=5) == "Welcome."

    assert fake.session.model.requests == ["Greet them."]


@pytest.mark.parametrize("fault", [Fail(), Fail("rate_limit_exceeded", retry_after=2), Hang()], ids=str)
async def test_a_backend_in_trouble_is_asked_again(autojump_clock, fault):
    async with calling(fake_live(fault, "Sorry.", holding_phrase="Hm.")) as (_, caller):
        await caller.say("Tea")
        await trio.sleep(22)

    assert "".join(caller.heard) == "Hm.Sorry."
    assert longest_silence(caller, 1, caller.stretches[-1].start) < 4


async def test_a_backend_that_always_fails_ends_the_call(autojump_clock):
    fake = fake_live(*[Fail()] * 500, holding_phrase="Hm.")
    with pytest.raises(CallFailed, match="keep failing"), trio.fail_after(120):  # noqa: PT012
        async with calling(fake) as (call, caller):
            await caller.say("Tea")
            await call.wait()


async def test_notes_and_typed_turns_reach_both_models(autojump_clock):
    fake = fake_live("Tomato.")
    async with calling(fake) as (call, caller):
        call.note("The soup is tomato. " * 190)
        await trio.sleep(3)
        assert caller.heard == []
        caller.type("What soup?")
        assert await caller.hear() == "Tomato."

    for kind in "session.thinking.append", "response.item.create":
        told = "".join(str(record.message) for record in sent(fake.session, kind))
        assert (told.count("tomato"), told.count("What soup?")) == (190, 1)


@pytest.mark.parametrize("settings", [{"protect_greeting": True}, {"interruptible": False}])
async def test_protected_speech_does_not_mute_the_answer_to_it(autojump_clock, settings):
    fake = fake_live(LONG, "Yes.")
    async with calling(fake, shop([], greeting="Count.", **settings)) as (call, caller):
        await caller.wait_for_speech()
        await caller.say("Hello, anyone there?")
        await caller.hear()
        await caller.say("About my bill, please, if I may")
        await trio.sleep(3)

    assert words(call.report.transcript) == [LONG.text, "About my bill, please, if I may", "Yes."]


async def test_a_goodbye_is_awaited_after_a_holding_phrase(autojump_clock):
    fake = fake_live(CallTool("end_call"), Say("Goodbye.", delay=1.5), holding_phrase="Sure.")
    async with calling(fake, Agent("You help.", [end_call])) as (call, caller):
        await caller.say("That is all")
        await call.wait()

    assert caller.heard == ["Sure.", "Goodbye."]


async def test_interrupt_mutes_the_model_and_tells_it(autojump_clock):
    fake = fake_live(LONG, "Next.")
    async with calling(fake) as (call, caller):
        await caller.say("Count")
        await caller.wait_for_speech()
        await trio.sleep(1)
        call.interrupt()
        assert await call.reply("Go on.") == "heard"

    assert (len(caller.heard[0]) < 14, caller.heard[1:]) == (True, ["Next."])
    assert "Stop speaking" in str(fake.session.conversation)
    assert [cut.by for cut in call.report.cuts] == ["application"]


async def test_a_guardrail_stops_an_answer(autojump_clock):
    guardrail = Guardrail(lambda sentence: Replace("Decline.") if "refund" in sentence else None)
    fake = fake_live("A refund. It comes tomorrow by post.", "I cannot say.")
    async with calling(fake, shop([], guardrail=guardrail)) as (_, caller):
        await caller.say("Money?")
        await trio.sleep(8)

    assert "tomorrow" not in caller.heard[0]
    assert caller.heard[1:] == ["I cannot say."]


async def test_exact_words_give_way_only_when_the_model_answers(autojump_clock):
    async with calling(fake_live(Empty(), "Yes?")) as (call, caller):
        for outcome in "heard", "cut":
            caller.start_saying(Clip(MULAW.silence(8000), MULAW))
            caller.start_saying("Hello")
            assert await call.say(LONG.text * 2) == outcome
            await trio.sleep(4)

    assert caller.heard[-1] == "Yes?"


async def test_a_result_during_a_long_clip_is_said_after_it(autojump_clock):
    fake = fake_live(CallTool("add", {"item": "tea", "takes": 1}), "Added.", "It is added.")
    async with calling(fake) as (call, caller):
        await caller.say("Tea")
        await trio.sleep(1.2)
        assert await call.say(LONG.text * 3) == "heard"
        await trio.sleep(4)

    assert "".join(caller.heard) == LONG.text * 3 + "It is added."


@pytest.mark.parametrize("reply", ["Yes.", Empty()], ids=str)
async def test_long_speech_during_an_outage_is_heard_whole_and_answered(autojump_clock, reply):
    fake = fake_live(reply, "Yes.")
    async with calling(fake) as (call, caller):
        fake.outage(9)
        await caller.say("I would like a table for two", 8)
        assert await caller.hear(within=30) == "Yes."
        await trio.sleep(8)
        assert fake.session.model.backlog < 0.5

    assert words(call.report.transcript) == ["I would like a table for two", "Yes."]


async def test_a_stream_that_stops_is_replaced_quickly(autojump_clock):
    fake = fake_live("Yes.")
    async with calling(fake) as (_, caller):
        fake.session.mute()
        await caller.say("Hello")
        assert await caller.hear(within=5.5) == "Yes."


async def test_a_turn_that_a_dead_session_seemed_to_let_pass_is_answered(autojump_clock):
    fake = fake_live("Lost.", "Yes.", reaction=1)
    async with calling(fake) as (_, caller):
        await caller.say("Hello")
        await trio.sleep(1)
        fake.session.mute()
        assert await caller.hear(within=6) == "Yes."


async def test_a_caller_who_sends_no_audio_is_greeted(autojump_clock):
    caller = ScriptedCaller(frame=0.1)
    caller.suppress_silence = True
    async with calling(fake_live(LONG), shop([], greeting="Count."), caller=caller):
        assert await caller.hear() == LONG.text


@pytest.mark.parametrize("pause", [2.2, 4.1, 5.4, 7.3, 13.0])
async def test_a_caller_who_sends_no_silence_is_answered_promptly_and_smoothly(autojump_clock, pause):
    caller = ScriptedCaller()
    caller.suppress_silence = True
    async with calling(fake_live(Say(LONG.text, 12)), caller=caller):
        await trio.sleep(pause)
        await caller.say("Count")
        assert await caller.hear() == LONG.text

    assert caller.stretches[0].start - caller.spoken[0].end < 1.2
    assert caller.gaps == []


@pytest.mark.parametrize("other", [FakeRealtime, FakeGemini])
@pytest.mark.parametrize("live_first", [True, False])
async def test_a_fail_over_keeps_the_conversation(autojump_clock, other, live_first):
    runs = []
    live = fake_live()
    first, second = (live, other()) if live_first else (other(), live)
    first.replies.extend([PAY, Say("It is paid now", 3)])
    second.replies.extend([PAY, "Paid."])
    async with calling(live, shop(runs), providers=[first.provider(), second.provider()]) as (_, caller):
        await caller.say("Pay for tea")
        await caller.wait_for_speech()
        await caller.say("Did that work?", 1.0)
        first.outage(100, status=403)
        await trio.sleep(10)

    assert (runs, caller.heard[-1]) == (["tea"], "Paid.")
    assert all(text in str(second.session.conversation) for text in ("Pay for tea", "paid tea", "Did that work?"))


async def test_a_spare_session_is_not_billed_and_the_bill_is_by_the_second(autojump_clock):
    fake = fake_live("Hi.", Say("a long answer", 14))
    options = CallOptions(prices={"gpt-live-1.2": Prices(session_minute=0.6)})
    async with calling(fake, providers=fake.provider(session_limit=60), options=options) as (call, caller):
        await caller.say("Hello")
        await trio.sleep(25)
        await caller.say("More")
        await trio.sleep(21.5)

    old, new = fake.sessions
    assert new.opened_at + 5 < old.closed_at <= new.started_at
    assert words(new.conversation) == ["Hello", "Hi.", "More", "a long answer"]
    assert call.report.usage == old.usage + new.usage
    assert call.report.cost == pytest.approx(call.report.seconds / 100, abs=0.02)


async def test_a_history_past_the_limits_is_all_told(autojump_clock):
    history = [CallerTurn(f"fact {number} " + "és 12, " * 12) for number in range(300)]
    fake = fake_live()
    async with calling(fake, history=history):
        await trio.sleep(1)

    known = str(fake.session.conversation)
    assert [number for number in range(300) if f"{number} " not in known] == []
    assert "fact 299" in str(fake.session.setup["input"][-1])


async def test_a_refused_history_is_sent_as_notes(autojump_clock):
    fake = fake_live("Hi.", "Still here.")
    caller = ScriptedCaller(frame=0.1)
    async with open_call(caller, shop([]), fake.provider()):
        await caller.say("I am Ada")
        await trio.sleep(8)
        fake.refuse_seeds(100)
        fake.session.abort()
        await caller.say("Hello?")
        await trio.sleep(8)

    assert caller.heard == ["Hi.", "Still here."]
    assert "I am Ada" in str(fake.session.conversation)


async def test_a_wait_is_taken_apart(autojump_clock):
    async with calling(fake_live(CallTool("add", {"item": "tea", "takes": 1}), "Added.")) as (call, caller):
        await caller.say("Tea")
        await caller.hear()

    [wait] = call.report.waits
    assert (wait.tool, wait.seconds) == pytest.approx((1, call.report.delays[0]), abs=0.01)
    assert wait.seconds == pytest.approx(caller.stretches[0].start - caller.spoken[0].end, abs=0.15)


@pytest.mark.parametrize("minutes", [1, pytest.param(180, marks=[pytest.mark.slow, pytest.mark.timeout(600)])])
async def test_delay_does_not_build_up(autojump_clock, minutes):
    fake = fake_live(jitter=0.08, keep_records=False)
    async with calling(fake, options=CallOptions(max_duration=12_000)) as (call, caller):
        waits = []
        for _ in range(minutes * 3):
            start = trio.current_time()
            await caller.say("Hello")
            assert await caller.hear() == "Okay."
            waits.append(caller.stretches[-1].start - caller.spoken[-1].end)
            caller.forget()
            caller.stall(1.5)
            fake.session.stall(1.5)
            await trio.sleep_until(start + 20)

    assert max(waits) < waits[0] + 0.6  # a backlog of up to 0.3 s is let be, besides a frame each way and the jitter
    assert sum(waits[-60:]) < sum(waits[:60]) + 60 * 0.1
    assert call.report.counters.get("rotations", 0) == minutes // 120


@pytest.mark.parametrize("after", [0.0, 0.4, 0.7, 1.0, 1.4])
async def test_a_stream_that_stops_just_after_a_turn_leaves_no_dead_air(autojump_clock, after):
    fake = fake_live("At nine.", "At nine.", reaction=1.0)
    async with calling(fake) as (_, caller):
        await trio.sleep(1)
        await caller.say("When do you open?")
        asked_at = trio.current_time()
        await trio.sleep(after)
        fake.session.mute()
        fake.latency = 0.5
        await trio.sleep(20)

    assert min(each.start for each in caller.sounds + caller.stretches) < asked_at + 5
    assert caller.heard[-1] == "At nine."
