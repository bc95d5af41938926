"""Only words and keys show that a caller is there."""

import pytest
import trio

from brisvox import Agent, CallerStarted, CallOptions, Silence, tool
from brisvox.providers import CallerText
from brisvox.testing import CallTool, Empty, FakeGemini, FakeRealtime, Say, ScriptedCaller, ScriptedProvider, speak
from tests.call.kit import LONG, ask, calling, cough, seen, words

TWELVE = " ".join(LONG.split()[:12])


@pytest.mark.parametrize("service", [ScriptedProvider, FakeRealtime])
@pytest.mark.parametrize("latency", [0, 0.1])
async def test_the_answer_goes_on_after_a_cough(autojump_clock, service, turns, latency):
    fake = service([TWELVE, "Pardon?"])
    fake.latency = latency
    async with calling(fake, turns=turns) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        await trio.sleep(1)
        await call.line.say(cough())
        await trio.sleep(10)

    before, after = call.line.heard
    assert TWELVE.startswith(before)
    assert TWELVE.endswith(after)
    assert len(TWELVE) <= len(before + after) + 1 <= len(TWELVE) + 8
    assert " ".join(words(call.report.transcript)) == f"Count {TWELVE}"
    assert words(fake.session.conversation)[-1] == words(call.report.transcript)[-1]


async def test_it_goes_on_when_a_model_with_no_empty_transcripts_declines(autojump_clock, turns):
    async with calling(FakeGemini([TWELVE, Empty()]), turns=turns) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        await trio.sleep(1)
        await call.line.say(cough())
        await trio.sleep(10)

    assert " ".join(filter(None, words(call.report.transcript))) == f"Count {TWELVE}"


async def test_an_answer_that_was_still_being_made_is_asked_for_again(autojump_clock):
    fake = ScriptedProvider([Say(TWELVE, speed=1.1), "the rest"], server_vad=False, may_decline=True)
    async with calling(fake, turns="manual") as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        await trio.sleep(1)
        fake.replies.appendleft(Empty())
        await call.line.say(cough())
        await trio.sleep(10)

    assert call.line.heard[-1] == "the rest"
    assert "Go on from where you stopped" in fake.session.model.requests[-1]


async def test_a_notice_survives_a_cough(autojump_clock, turns):
    fake = ScriptedProvider()
    async with calling(fake, turns=turns) as call:
        call.line.start_saying(speak("", seconds=0.5))
        call.line.start_saying(cough())
        assert await call.play(speak(TWELVE), text=TWELVE) == "cut"
        await call.wait_idle()

    assert " ".join(words(call.report.transcript)) == TWELVE


async def test_a_look_up_that_a_cough_cancels_is_not_the_end_of_the_question(autojump_clock, turns):
    @tool(read_only=True)
    async def look() -> str:
        """Look."""
        await trio.sleep(3)
        return "found"

    fake = FakeGemini([CallTool("look"), Empty(), CallTool("look"), "Found it."])
    async with calling(fake, Agent("", [look]), turns=turns) as call:
        await call.line.say("Look")
        await trio.sleep(1.5)
        await call.line.say(cough())

        assert await call.line.hear() == "Found it."


@pytest.mark.parametrize("how", ["words", "late words", "failed transcript"])
async def test_a_real_interruption_is_never_resumed(autojump_clock, how):
    fake = ScriptedProvider([TWELVE, Say("Stopped.", delay=0.5)])
    async with calling(fake) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        await trio.sleep(1)
        fake.transcript_delay = 0 if how == "words" else 5
        await call.line.say("Stop")
        if how == "failed transcript":
            await trio.sleep(0.5)
            fake.session.inject(CallerText(fake.session.model.input_buffer.item_id, "", failed=True))
        await trio.sleep(10)

    assert call.line.heard[1:] == ["Stopped."]


async def test_coughs_do_not_hold_off_the_silence_prompts(autojump_clock, service, turns):
    agent = Agent("", silence=Silence(after=8, prompts=1))
    async with calling(service(), agent, turns=turns, caller=ScriptedCaller(frame=0.1)) as call:
        with trio.fail_after(150):
            while not call.line.closed:
                await call.line.say(cough())
                await trio.sleep(3)

    assert call.report.end_reason == "silence"


@pytest.mark.parametrize(("silence", "within"), [(Silence(), 100), (None, 320)])
async def test_hold_music_is_treated_as_nobody(autojump_clock, service, turns, silence, within):
    fake = service()
    agent = Agent("", greeting="Welcome the caller.", silence=silence)
    async with calling(fake, agent, turns=turns, caller=ScriptedCaller(frame=0.2)) as call:
        await call.line.hear()
        call.line.start_saying(cough(400))
        with trio.fail_after(within):
            await call.wait()

    assert call.report.end_reason == "silence"
    assert call.line.heard[-1].endswith("Okay."), "the goodbye is heard"
    assert len("".join(call.line.heard)) <= len("Okay.") * (5 if silence else 4), "music is answered twice at most"


async def test_the_application_is_heard_over_hold_music(autojump_clock, service, turns):
    async with calling(service(), turns=turns, caller=ScriptedCaller(frame=0.2)) as call:
        call.line.start_saying(cough(400))
        await trio.sleep(1)
        with trio.fail_after(60):
            assert await call.reply("Give the news.") == "heard"


async def test_a_caller_who_comes_back_from_hold_is_answered(autojump_clock, service, turns):
    fake = service(lambda conversation: "Welcome back." if "I am back" in str(conversation) else "Hm")
    async with calling(fake, turns=turns, caller=ScriptedCaller(frame=0.2)) as call:
        await call.line.say(cough(100))
        await trio.sleep(3)
        await call.line.say("I am back")
        await trio.sleep(4)

    assert call.line.heard[-1] == "Welcome back."


async def test_a_long_monologue_loses_no_words_and_is_not_silence(autojump_clock, service, turns):
    story = " ".join([LONG] * 7)
    agent = Agent("", silence=Silence())
    async with calling(service(lambda _: Say("I see.", delay=0.5)), agent, turns=turns) as call:
        assert await ask(call, story) == "I see."

    said = "".join(words(call.report.transcript)[:-1])
    assert len(story) - 2 <= len(said) <= len(story) + 6, "a turn can end in the middle of a letter"
    assert "silence_prompts" not in call.report.counters
    assert len(seen(call, CallerStarted)) == 2


async def test_five_minutes_without_words_end_a_call_and_words_or_keys_set_that_back(autojump_clock):
    async with calling(ScriptedProvider(), caller=ScriptedCaller(frame=0.5)) as call:
        await trio.sleep(290)
        await ask(call, "Hello")
        await trio.sleep(290)
        call.line.press("1")
        await call.wait()

    assert call.report.end_reason == "silence"
    assert 880 < call.report.seconds < 890
    assert call.line.heard == ["Okay.", "Okay."]


async def test_a_provider_without_transcripts_counts_every_turn_as_words(autojump_clock):
    fake = FakeRealtime()
    fake.provider = lambda provider=fake.provider, **options: provider(transcription=None, **options)
    async with calling(fake, caller=ScriptedCaller(frame=0.1), options=CallOptions(max_wordless=20)) as call:
        for _ in range(10):
            assert await ask(call, "Hello there") == "Okay."
            await trio.sleep(10)

        assert not call.line.closed
