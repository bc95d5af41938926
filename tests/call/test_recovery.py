"""A lost or expiring provider session does not end the call or its memory."""

from itertools import pairwise

import pytest
import trio

from brisvox import (
    Agent,
    CallEnded,
    CallFailed,
    CallOptions,
    Problem,
    ProviderConnected,
    ProviderLost,
    dump_history,
    load_history,
    tool,
)
from brisvox.testing import (
    CallTool,
    Empty,
    Fail,
    FakeGemini,
    FakeRealtime,
    Hang,
    Say,
    ScriptedCaller,
    ScriptedProvider,
)
from tests.call.kit import LONG, ask, calling, seen, until, words


@tool(read_only=True)
async def look(seconds: float = 0) -> str:
    """Look something up."""
    await trio.sleep(seconds)
    return "found"


LOOKER = Agent("You look things up.", [look], voice="Kore")


@pytest.mark.parametrize("code", [1011, 1008, None])
async def test_a_new_session_gets_the_setup_and_history_and_stays_quiet(autojump_clock, service, turns, code):
    fake = service(["Hello.", CallTool("look", {}), "Found it.", "Still here."])
    async with calling(fake, LOOKER, turns=turns) as call:
        await ask(call, "Hi")
        await ask(call, "Look it up")
        first = fake.session
        first.abort() if code is None else first.drop(code)
        await trio.sleep(20)

        second = fake.session
        assert second is not first
        assert (second.instructions, second.tools) == (first.instructions, first.tools)
        assert [text for text in words(second.conversation) if "look" not in text] == [
            *("Hi", "Hello.", "Look it up", "Found it.")
        ]
        assert "found" in str(second.conversation)
        assert not second.model.requests
        assert await ask(call, "Are you there?") == "Still here."
        assert second.model.input_format == first.model.input_format
        assert "Kore" in str(second.setup)

    assert [event.why for event in seen(call, ProviderConnected)] == ["first", "reconnect"]
    assert call.report.counters["session_failures"] == 1
    assert not fake.refusals


@pytest.mark.parametrize("lost_after", [-0.5, 0.5, 1.45, 2.0])
async def test_a_question_around_a_loss_is_heard_whole_and_answered_once(autojump_clock, service, turns, lost_after):
    question = "What time do you open?"

    def echo(conversation):
        return Say(f"You said {words(conversation)[-1]}", delay=1)

    fake = service(echo)
    async with calling(fake, turns=turns) as call:
        fake.refuse_connects(2)
        if lost_after >= 0:
            call.line.start_saying(question)
        await trio.sleep(max(0, lost_after))
        fake.session.abort()
        if lost_after < 0:
            call.line.start_saying(question)
        await trio.sleep(30)

    assert call.line.heard == [f"You said {question}"]
    assert words(call.report.transcript) == [question, f"You said {question}"]


async def test_a_question_whose_transcript_was_lost_is_heard_again(autojump_clock, service):
    fake = service([Say("Too late.", delay=5), "At nine."])
    fake.transcript_delay = 3
    async with calling(fake) as call:
        await call.line.say("When?")
        await trio.sleep(1)
        fake.transcript_delay = 0
        fake.session.abort()

        assert await call.line.hear() == "At nine."
    assert words(fake.session.conversation) == words(call.report.transcript) == ["When?", "At nine."]


async def test_a_question_outlasts_two_losses_before_its_transcript(autojump_clock, service):
    fake = service([Say("Too late.", delay=5)] * 2 + ["At nine."])
    fake.transcript_delay = 3
    async with calling(fake) as call:
        await call.line.say("When?")
        for delay in (3, 0):
            await trio.sleep(1)
            fake.transcript_delay = delay
            fake.session.abort()

        assert await call.line.hear() == "At nine."
    assert words(call.report.transcript) == ["When?", "At nine."]


async def test_a_request_that_got_only_as_far_as_a_tool_is_not_forgotten(autojump_clock, service):
    fake = service([CallTool("look", {"seconds": 3}), "Found it."])
    fake.transcript_delay = 3
    async with calling(fake, LOOKER) as call:
        await call.line.say("Find it")
        await trio.sleep(1)
        fake.transcript_delay = 0
        fake.session.abort()

        assert await call.line.hear() == "Found it."
    assert words(call.report.transcript) == ["Find it", "Found it."]


async def test_audio_already_received_plays_out_and_is_then_remembered(autojump_clock, service):
    fake = service([LONG])
    async with calling(fake) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        await trio.sleep(2)
        fake.session.abort()

        assert await call.line.hear() == LONG
        await trio.sleep(10)
    assert call.line.heard == [LONG]
    assert not call.line.gaps
    assert words(fake.session.conversation) == ["Count", LONG]


async def test_audio_from_a_lost_session_can_be_cut_and_is_remembered_as_heard(autojump_clock, service):
    fake = service([Say(LONG, seconds=10, speed=20), "Stopped."])
    async with calling(fake) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        await trio.sleep(1)
        fake.session.abort()
        await trio.sleep(1)
        await ask(call, "Stop")
        await call.line.hear()

    assert words(fake.session.conversation) == ["Count", "one two three four", "Stop", "Stopped."]
    assert not fake.refusals


async def test_an_answer_lost_part_way_is_taken_up_again(autojump_clock, service):
    fake = service([Say(LONG, speed=1.2), "As I was saying."])
    async with calling(fake) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        await trio.sleep(1)
        fake.session.abort()
        await call.wait_idle()

    assert "".join(call.line.heard).endswith("As I was saying.")
    assert [entry.interrupted for entry in call.report.transcript[1:]] == [True, False]


async def test_a_tool_running_through_a_loss_is_answered_to_the_new_session(autojump_clock, service):
    fake = service([CallTool("look", {"seconds": 3}), "Found it."])
    async with calling(fake, LOOKER) as call:
        await call.line.say("Look")
        await trio.sleep(1)
        fake.session.abort()
        await trio.sleep(1)
        assert words(fake.session.conversation) == ["Look"]
        assert len(fake.session.conversation) == 1

        assert await call.line.hear() == "Found it."
    assert "found" in str(fake.session.conversation)
    assert [record.outcome for record in call.report.tools] == ["succeeded"]
    assert not fake.refusals


async def test_reconnects_back_off_and_then_fail_with_one_error(autojump_clock, service):
    fake = service()
    with pytest.raises(CallFailed, match="503") as failure:  # noqa: PT012
        async with calling(fake) as call:
            fake.outage(100)
            await call.wait()

    pauses = [later - earlier for earlier, later in pairwise(fake.connects[1:])]
    assert all(limit / 2 <= pause <= limit + 0.01 for pause, limit in zip(pauses, (0.5, 1, 2, 4, 5, 5), strict=False))
    assert fake.connects[-1] - fake.connects[1] == pytest.approx(30, abs=0.01)
    assert call.line.closed
    assert failure.value.report.end_reason == "provider_failed"
    assert len(seen(call, CallEnded)) == 1


async def test_a_limit_on_the_number_of_reconnects_is_kept(autojump_clock):
    fake = ScriptedProvider()
    with pytest.raises(CallFailed, match="503"):  # noqa: PT012
        async with calling(fake, options=CallOptions(reconnects=2)) as call:
            fake.outage(100)
            await call.wait()

    assert len(fake.connects) == 3


async def test_a_connect_that_hangs_is_given_up_and_retried(autojump_clock, service):
    fake = service(["Hello."])
    fake.hang_connects(1)
    async with calling(fake) as call:
        assert await ask(call, "Anyone there?") == "Hello."

    assert fake.connects[1] - fake.connects[0] == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("fault", ["reject_key", "exhaust_quota"])
async def test_a_permanent_error_ends_the_call_at_once(autojump_clock, service, fault):
    fake = service()
    getattr(fake, fault)()
    with pytest.raises(CallFailed, match=r"key|quota"):
        async with calling(fake) as call:
            await call.wait()

    assert len(fake.connects) == 1
    assert call.line.closed


async def test_sessions_that_connect_but_keep_dying_at_once_end_the_call(autojump_clock, service):
    fake = service()
    with pytest.raises(CallFailed), trio.fail_after(40):  # noqa: PT012
        async with calling(fake) as call:
            while not call.line.closed:
                fake.session.abort()
                await trio.sleep(1)


@pytest.mark.parametrize("proof", ["an answer", "a long life"])
async def test_a_session_that_proves_itself_restores_the_budget(autojump_clock, proof):
    fake = ScriptedProvider()
    async with calling(fake, caller=ScriptedCaller(frame=0.1), options=CallOptions(reconnects=1)) as call:
        for _ in range(8):
            if proof == "an answer":
                await ask(call, "Hi")
            else:
                await trio.sleep(10)
            fake.session.abort()
            await trio.sleep(0.1)
        assert await ask(call, "Hi") == "Okay."


async def test_a_failed_response_is_retried_and_its_reason_reported(autojump_clock, service):
    async with calling(service([Fail(), "Second try."])) as call:
        assert await ask(call, "Hi") == "Second try."

    [problem] = seen(call, Problem)
    assert problem.kind == "responses_failed"
    assert problem.detail == "server_error" or service is FakeGemini
    assert not seen(call, ProviderLost)


async def test_a_failed_response_is_not_retried_once_the_caller_speaks_again(autojump_clock):
    fake = FakeRealtime([Fail(), "Second question answered."])
    async with calling(fake) as call:
        await call.line.say("Hi")
        await until(lambda: seen(call, Problem))
        await ask(call, "Never mind that")
        await trio.sleep(10)

    assert call.line.heard == ["Second question answered."]
    assert len(fake.session.model.requests) == 2


async def test_a_silent_response_to_words_is_retried(autojump_clock, service):
    async with calling(service([Empty(), "Here I am."])) as call:
        await call.line.say("Hi")
        await trio.sleep(20)

    assert call.line.heard == ["Here I am."]


@pytest.mark.parametrize("reply", [Fail(), Hang(), Hang(started=False)])
async def test_responses_that_never_work_end_the_call_instead_of_leaving_it_silent(autojump_clock, service, reply):
    with pytest.raises(CallFailed, match="responses keep failing"), trio.fail_after(120):  # noqa: PT012
        async with calling(service(lambda _: reply)) as call:
            await call.line.say("Hi")
            await call.wait()

    assert call.line.closed


async def test_a_mute_provider_is_prompted_and_then_replaced(autojump_clock, service):
    fake = service([LONG, "Back again."])
    async with calling(fake, options=CallOptions(response_timeout=3)) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        call.line.start_saying("Stop and listen to me", seconds=8)
        await trio.sleep(0.3)
        first = fake.session
        first.mute(pongs=True)
        await trio.sleep(7.5)
        assert not seen(call, Problem), "the deadline must not run while the caller speaks"
        await call.line.hear()

        assert await call.line.hear(within=8) == "Back again."
    assert [problem.kind for problem in seen(call, Problem)] == ["responses_overdue"] * 2
    assert len(seen(call, ProviderLost)) == 1
    assert words(fake.session.conversation)[-2:] == ["Stop and listen to me", "Back again."]


async def test_the_response_deadline_does_not_run_during_a_tool(autojump_clock, service):
    fake = service([CallTool("look", {"seconds": 4.5}), "Found it."])
    async with calling(fake, LOOKER, options=CallOptions(response_timeout=1)) as call:
        assert await ask(call, "Look") == "Found it."

    assert not seen(call, Problem)


@pytest.mark.parametrize(("service", "within"), [(FakeRealtime, 12), (FakeGemini, 60)])
async def test_what_was_said_to_a_dead_session_is_answered_by_the_next(autojump_clock, service, within):
    fake = service(["At nine."])
    async with calling(fake) as call:
        fake.session.mute(pongs=False)
        await call.line.say("When do you open?")

        assert await call.line.hear(within=within) == "At nine."
    assert words(fake.session.conversation)[0] == "When do you open?"


async def test_a_session_that_answers_pings_but_hears_nothing_is_replaced(autojump_clock, service):
    fake = service(["At nine."])
    async with calling(fake) as call:
        fake.session.mute(pongs=True)
        await call.line.say("When do you open?")

        assert await call.line.hear(within=13) == "At nine."
    assert words(fake.session.conversation)[0] == "When do you open?"


async def test_noise_that_no_session_takes_for_speech_does_no_harm(autojump_clock):
    fake = ScriptedProvider()
    fake.vad_threshold = 1e9
    async with calling(fake, caller=ScriptedCaller(frame=0.1)) as call:
        for _ in range(18):
            await call.line.say("bang")
            await trio.sleep(15)

    assert len(fake.sessions) <= 7
    assert not call.line.heard
    assert not seen(call, Problem, ProviderLost)


async def test_slow_pongs_cause_no_reconnect(autojump_clock):
    fake = FakeGemini()
    async with calling(fake, caller=ScriptedCaller(frame=0.1)):
        fake.session.slow_pongs(30)
        await trio.sleep(120)

    assert len(fake.connects) == 1


async def test_a_harmless_error_changes_nothing(autojump_clock):
    fake = FakeRealtime([LONG, "Next."])
    async with calling(fake) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        error = {"type": "invalid_request_error", "code": "response_cancel_not_active", "message": "none active"}
        fake.session.inject({"type": "error", "event_id": "e", "error": error})

        assert await call.line.hear() == LONG
        assert await ask(call, "And?") == "Next."
    assert not seen(call, Problem, ProviderLost)


@pytest.mark.parametrize("service", [ScriptedProvider, FakeGemini])
async def test_a_refused_history_is_retold_as_a_note(autojump_clock, service):
    fake = service(["Hello.", "Still here."])
    async with calling(fake) as call:
        await ask(call, "My name is Ada")
        fake.refuse_seeds(1)
        fake.session.abort()
        await trio.sleep(10)

        assert await ask(call, "Who am I?") == "Still here."
    assert "My name is Ada" in str(fake.session.conversation)
    assert len(fake.sessions) == 3


async def test_a_history_that_is_always_refused_is_left_out(autojump_clock):
    fake = ScriptedProvider(["Hello.", "Still here.", "And again."])
    async with calling(fake) as call:
        await ask(call, "Hi")
        fake.refuse_seeds(2)
        fake.session.abort()
        await trio.sleep(10)
        assert not fake.session.conversation
        assert await ask(call, "Anyone?") == "Still here."
        fake.session.abort()
        await trio.sleep(10)

    assert [problem.kind for problem in seen(call, Problem)] == ["history_refused"]
    assert "Anyone?" in str(fake.session.conversation)
    assert "Hello." not in str(fake.session.conversation)


@pytest.mark.parametrize("drops", [2, 3, 4, 5])
async def test_a_flapping_network_does_not_cost_the_memory(autojump_clock, service, drops):
    fake = service()
    async with calling(fake) as call:
        await ask(call, "My name is Ada")
        for number in range(1, drops + 1):
            fake.session.abort()
            await fake.wait_for_session(number + 1)
            await trio.sleep(0.5)
        assert "My name is Ada" in str(fake.session.conversation)


async def test_a_history_withheld_twice_in_an_outage_comes_back_with_a_later_session(autojump_clock):
    fake = ScriptedProvider()
    async with calling(fake, options=CallOptions(reconnects=8)) as call:
        for question, drops in [("My name is Ada", 4), ("Hello?", 1), ("Still there?", 1)]:
            await ask(call, question)
            known = "My name is Ada" in str(fake.session.conversation)
            for _ in range(drops):
                fake.session.abort()
                await fake.wait_for_session(len(fake.sessions) + 1)
                await trio.sleep(0.5)

    assert not known
    assert "My name is Ada" in str(fake.session.conversation)


async def test_what_played_through_an_outage_is_told_once(autojump_clock):
    fake = ScriptedProvider([Say("A long story", seconds=10, speed=100)])
    async with calling(fake, options=CallOptions(reconnects=8)) as call:
        await call.line.say("Go on")
        await trio.sleep(1)
        for number in range(2, 6):
            fake.session.abort()
            await fake.wait_for_session(number)
        await call.line.hear()
        await ask(call, "And then?")

    assert call.report.counters["history_refused"] == 1
    assert [str(fake.session.conversation).count(text) for text in ("Go on", "A long story")] == [1, 1]


async def test_a_spent_provider_hands_the_call_to_the_next(autojump_clock, turns):
    openai, gemini = FakeRealtime(["Hello Ada."]), FakeGemini(["You are Ada."])
    async with calling([openai, gemini], turns=turns) as call:
        await ask(call, "I am Ada")
        openai.refuse_connects(100)
        openai.session.abort()

        assert await ask(call, "Who am I?") == "You are Ada."
    assert words(gemini.session.conversation) == ["I am Ada", "Hello Ada.", "Who am I?", "You are Ada."]
    assert [event.why for event in seen(call, ProviderConnected)] == ["first", "failover"]
    assert len(call.report.usage_by_model) == 2


async def test_a_call_starts_from_a_saved_history(autojump_clock, service):
    async with calling(service(["Hello Ada."])) as first:
        await ask(first, "I am Ada")
    fake = service()
    async with calling(fake, history=load_history(dump_history(first.report.transcript))) as second:
        await ask(second, "Me again")

    expected = ["I am Ada", "Hello Ada.", "Me again", "Okay."]
    assert words(fake.session.conversation) == words(second.report.transcript) == expected
