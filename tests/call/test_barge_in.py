"""After an interruption no stale audio plays, and the history holds only what was heard."""

import pytest
import trio

from brisvox import Agent, AgentSaid, CallerStarted, CallOptions, Problem, tool
from brisvox._types import signals
from brisvox.audio import ALAW, MULAW, PCM_16K, PCM_24K
from brisvox.testing import CallTool, FakeRealtime, Say, ScriptedCaller, ScriptedProvider
from tests.call.kit import AGENT, LONG, ask, calling, seen, words


async def interrupt_after(call, seconds):
    """Returns the stretch that was cut."""
    await call.line.say("Tell me")
    await call.line.wait_for_speech()
    await trio.sleep(seconds)
    await call.line.say("Stop there")
    await call.line.hear()
    return call.line.stretches[0]


async def test_a_turn_is_answered_and_recorded(autojump_clock, service, turns):
    fake = service(["Hello there.", "Goodbye."])
    async with calling(fake, turns=turns) as call:
        assert await ask(call, "Hi") == "Hello there."
        assert await ask(call, "Bye") == "Goodbye."

    assert words(call.report.transcript) == ["Hi", "Hello there.", "Bye", "Goodbye."]
    assert not call.line.clears
    assert not call.line.gaps
    assert not fake.refusals
    assert len(call.report.delays) == 2
    assert all(0.3 < delay < 1.5 for delay in call.report.delays)
    assert call.report.usage.output_audio == fake.session.model.usage.output_audio > 0
    assert call.report.usage.input_text == 200


async def test_interruption_after_generation_ended_truncates_and_does_not_cancel(autojump_clock):
    fake = FakeRealtime([Say(LONG, seconds=10)])
    async with calling(fake) as call:
        cut = await interrupt_after(call, 3)

    [(_, truncated)] = fake.session.model.truncations
    assert truncated == pytest.approx(cut.clip.seconds, abs=0.002)
    assert truncated == pytest.approx(3, abs=0.05)
    assert "response.cancel" not in [message["type"] for message in fake.session.messages]
    assert [event.barge_in for event in seen(call, CallerStarted)] == [False, True]
    assert len(call.line.clears) == 1


@pytest.mark.parametrize("speed", [1.5, 10])
async def test_nothing_stale_plays_and_only_heard_words_are_kept(autojump_clock, service, turns, speed):
    fake = service([Say(LONG, seconds=10, speed=speed), "Stopped."])
    async with calling(fake, turns=turns) as call:
        cut = await interrupt_after(call, 2)
        assert await call.line.hear() == "Stopped."

    entry = call.report.transcript[1]
    assert entry.interrupted
    assert entry.seconds == pytest.approx(cut.clip.seconds, abs=0.01)
    assert f"{LONG} ".startswith(f"{entry.text} ")
    assert abs(len(entry.text) - len(cut.words)) <= 8
    assert seen(call, AgentSaid)[0].text == entry.text
    assert call.line.heard == [cut.words, "Stopped."]
    assert not [chunk for chunk in call.line.chunks if 0 < chunk.at - call.line.clears[0] < 0.5]
    assert not fake.refusals


async def test_the_next_session_is_told_the_same_cut_text(autojump_clock, service):
    fake = service([Say(LONG, seconds=10, transcript="first"), "Stopped."])
    async with calling(fake) as call:
        await interrupt_after(call, 2)
        await call.line.hear()
        fake.session.abort()
        await trio.sleep(1)

    assert words(fake.session.conversation) == ["Tell me", "one two three four", "Stop there", "Stopped."]
    assert words(call.report.transcript) == words(fake.session.conversation)
    assert seen(call, AgentSaid)[0].unheard.startswith("five six")


async def test_text_far_ahead_of_unfinished_audio_is_not_taken_as_heard(autojump_clock):
    fake = ScriptedProvider([Say(LONG, speed=1.1, transcript="first")])
    async with calling(fake) as call:
        cut = await interrupt_after(call, 2)

    assert cut.words.startswith(call.report.transcript[1].text)


@pytest.mark.parametrize("format", [MULAW, ALAW, PCM_16K, PCM_24K])
async def test_truncation_counts_within_its_item_and_never_passes_the_end(autojump_clock, format):
    @tool(read_only=True)
    async def look() -> str:
        """Look."""
        return "seen"

    fake = FakeRealtime([(Say("Wait", seconds=1), CallTool("look", {})), Say(LONG, seconds=10, stall_after=2.45)])
    async with calling(fake, Agent("", [look]), caller=ScriptedCaller(format)) as call:
        await interrupt_after(call, 4)

    [(item, seconds)] = fake.session.model.truncations
    assert 2.4 <= seconds <= 2.5
    assert fake.session.model.items[item].text.startswith("one two")
    assert not fake.refusals


async def test_truncation_of_a_later_answer_counts_from_its_own_start(autojump_clock):
    fake = FakeRealtime([Say("First answer", seconds=3), Say(LONG, seconds=10)])
    async with calling(fake) as call:
        await ask(call, "Hi")
        await interrupt_after(call, 2)

    assert fake.session.model.truncations[0][1] == pytest.approx(call.line.stretches[1].clip.seconds, abs=0.002)


async def test_an_unheard_later_item_is_truncated_to_nothing(autojump_clock):
    fake = FakeRealtime([(Say("First part", seconds=3), Say("Second part", seconds=3))])
    async with calling(fake) as call:
        await interrupt_after(call, 1)

    assert [round(seconds) for _, seconds in fake.session.model.truncations] == [1, 0]
    assert "Second" not in " ".join(words(call.report.transcript))


async def test_overlapping_items_play_one_after_the_other(autojump_clock):
    fake = FakeRealtime([(Say("First part. ", speed=2), Say("Second part.", delay=-0.2))])
    async with calling(fake) as call:
        assert await ask(call, "Go") == "First part. Second part."


@pytest.mark.parametrize(
    ("line", "tolerance"),
    [({"playout_delay": 0.3}, 0.002), ({"marks": False}, 0.002), ({"marks": False, "clear": False}, 0.05)],
)
async def test_truncation_follows_what_the_line_played(autojump_clock, line, tolerance):
    fake = ScriptedProvider([Say(LONG, seconds=10)])
    async with calling(fake, caller=ScriptedCaller(**line)) as call:
        cut = await interrupt_after(call, 2.13)

    assert fake.session.model.truncations[0][1] == pytest.approx(cut.clip.seconds, abs=tolerance)
    assert cut.clip.seconds < 2.25
    assert not call.line.refusals


async def test_lost_marks_delay_the_end_of_an_answer_but_lose_none_of_it(autojump_clock):
    caller = ScriptedCaller()
    caller.lose_marks = True
    async with calling(ScriptedProvider(["Hello there."]), caller=caller) as call:
        await ask(call, "Hi")
        with trio.fail_after(3):
            await call.wait_idle()

    assert words(call.report.transcript) == ["Hi", "Hello there."]


async def test_late_audio_of_a_superseded_response_is_dropped_and_counted(autojump_clock):
    fake = ScriptedProvider([Say(LONG, speed=1.5)])
    async with calling(fake) as call:
        await call.line.say("Tell me")
        await call.line.wait_for_speech()
        response_id = fake.session.model.active.id
        call.line.start_saying("Stop right there")
        await trio.sleep(0.1)
        sent, dropped = len(call.line.chunks), call.report.counters.get("agent_audio_dropped_ms", 0)
        fake.session.inject(signals.AgentAudio(response_id, "late", bytes(4800)))
        await trio.sleep(0.1)

        assert len(call.line.chunks) == sent
        assert call.report.counters["agent_audio_dropped_ms"] > dropped


async def test_a_response_that_starts_while_the_caller_speaks_is_never_played(autojump_clock, service):
    fake = service([Say(LONG, delay=0.1), "Right."])
    async with calling(fake) as call:
        call.line.start_saying("Still talking here", 3)
        await trio.sleep(1)
        fake.session.model.respond()

        assert await call.line.hear() == "Right."


async def test_audio_of_a_response_that_the_provider_cancels_stops_at_once(autojump_clock):
    fake = ScriptedProvider([Say(LONG, speed=4), "Afresh."])
    async with calling(fake) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        await trio.sleep(0.5)
        fake.session.model.cancel()
        await call.wait_idle()

    assert words(call.report.transcript) == ["Count", "one two", "Afresh."]


async def test_a_long_answer_plays_whole_and_in_order(autojump_clock, service):
    text = " ".join([LONG] * 13)
    async with calling(service([Say(text, seconds=90, speed=18)])) as call:
        assert await ask(call, "Go on") == text

    assert not call.line.gaps
    assert max(chunk.due - chunk.at for chunk in call.line.chunks) < 0.5


async def test_a_long_answer_is_cut_at_once(autojump_clock):
    async with calling(ScriptedProvider([Say(LONG, seconds=90, speed=18)])) as call:
        cut = await interrupt_after(call, 10)

    assert cut.clip.seconds == pytest.approx(10, abs=0.05)


async def test_an_answer_past_the_memory_cap_stops_at_one_clean_point(autojump_clock):
    text = " ".join([LONG] * 8)
    fake = FakeRealtime([Say(text, speed=50, transcript="first"), "Next."])
    async with calling(fake, AGENT, options=CallOptions(max_buffered_audio=10)) as call:
        heard = await ask(call, "Go on")
        assert await ask(call, "And?") == "Next."

    assert text.startswith(heard)
    assert not call.line.gaps
    assert [problem.kind for problem in seen(call, Problem)] == ["answers_too_long"]
    assert heard.startswith(call.report.transcript[1].text)
    assert len(heard) - len(call.report.transcript[1].text) < 25
    assert fake.session.model.truncations[0][1] == pytest.approx(call.line.stretches[0].clip.seconds, abs=0.002)


async def test_late_transcripts_keep_their_spoken_order(autojump_clock, service):
    fake = service(["First answer.", "Second answer."])
    async with calling(fake) as call:
        fake.transcript_delay = 0.3 if service.__name__ == "FakeGemini" else 8  # its transcripts name no turn
        await ask(call, "First question")
        fake.transcript_delay = 0
        await ask(call, "Second question")
        await trio.sleep(8)
        fake.session.abort()
        await trio.sleep(1)

    expected = ["First question", "First answer.", "Second question", "Second answer."]
    assert words(call.report.transcript) == words(fake.session.conversation) == expected
