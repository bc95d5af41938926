"""What the application and its tools ask of a call."""

import attrs
import pytest
import trio

from brisvox import (
    Agent,
    BrisvoxError,
    CallOptions,
    ConfigError,
    DigitsPressed,
    HandedOff,
    Keypad,
    Problem,
    ProviderLost,
    Silence,
    ToolContext,
    dump_report,
    end_call,
    open_call,
    tool,
    transfer_tool,
)
from brisvox.audio import PCM_16K
from brisvox.testing import CallTool, Empty, FakeGemini, Hang, Say, ScriptedCaller, ScriptedProvider, speak
from tests.call.kit import AGENT, LONG, ask, calling, seen, words

GREETER = Agent("You book tables.", greeting="Welcome the caller.")


async def test_a_greeting_is_asked_for_once_and_can_be_interrupted(autojump_clock, service, turns):
    fake = service([LONG, "Yes?"])
    async with calling(fake, GREETER, turns=turns) as call:
        await trio.sleep(0.3)
        assert await ask(call, "Hello, hello") != LONG
        assert await call.line.hear() == "Yes?"

    assert "Welcome the caller." in str(fake.session.messages)


@pytest.mark.parametrize("hello_at", [0, 0.3])
async def test_a_protected_greeting_plays_once_and_whole(autojump_clock, service, turns, hello_at):
    fake = service([LONG, LONG, "Stopped."])
    async with calling(fake, attrs.evolve(GREETER, protect_greeting=True), turns=turns) as call:
        await trio.sleep(hello_at)
        assert await ask(call, "Hello, hello") == LONG
        await call.line.say("Count again")
        await call.line.wait_for_speech()
        assert await ask(call, "Now stop it") != LONG
        assert await call.line.hear() == "Stopped."

    assert words(call.report.transcript)[:2] == [LONG, "Count again"]


async def test_an_agent_that_is_not_interruptible_finishes(autojump_clock, service, turns):
    async with calling(service([LONG, "Next."]), Agent("", interruptible=False), turns=turns) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()

        assert await ask(call, "Stop it now") == LONG
        assert await ask(call, "Thank you") == "Next."


async def test_reply_returns_when_heard_or_cut(autojump_clock, service, turns):
    fake = service(["One moment.", LONG])
    async with calling(fake, turns=turns) as call, trio.open_nursery() as nursery:
        assert await call.reply("Ask them to wait.") == "heard"
        assert call.line.heard == ["One moment."]

        async def interrupt():
            await trio.sleep(2)
            await call.line.say("Stop there")

        nursery.start_soon(interrupt)
        assert await call.reply("Count.") == "cut"

    assert await call.reply("Too late.") == "unspoken"
    assert "Ask them to wait." in str(fake.session.messages)


async def test_a_reply_waits_for_the_floor(autojump_clock, service):
    async with calling(service(["Your answer.", "My news."])) as call:
        call.line.start_saying("A long question", 3)
        await trio.sleep(1)

        assert await call.reply("Give the news.") == "heard"
    assert "".join(call.line.heard) == "Your answer.My news."


async def test_a_reply_that_the_model_declines_is_asked_for_again(autojump_clock):
    async with calling(FakeGemini([Empty(), "Something."])) as call:
        assert await call.reply("Say something.") == "heard"


async def test_waiting_replies_are_bounded_and_a_cancelled_one_is_withdrawn(autojump_clock):
    fake = ScriptedProvider([LONG])
    async with calling(fake) as call:
        async with trio.open_nursery() as nursery:
            for _ in range(33):
                nursery.start_soon(call.reply, "Talk.")
                await trio.sleep(0.01)
            with pytest.raises(BrisvoxError, match="already waiting"):
                await call.reply("Talk.")
            nursery.cancel_scope.cancel()
        await call.wait_idle()

    assert len(fake.session.model.requests) == 1


async def test_a_notice_plays_exactly_before_the_greeting_and_the_model_knows(autojump_clock, service):
    notice, fake, caller = "This call is recorded.", service(["Welcome."]), ScriptedCaller()
    async with open_call(caller, GREETER, fake.provider()) as call:
        caller.start_saying("Hello")
        assert await call.play(speak(notice, PCM_16K), text=notice, protect=True) == "heard"
        await call.wait_idle()

    assert "".join(caller.heard) == f"{notice}Welcome."
    assert words(call.report.transcript) == [notice, "Welcome."]
    assert words(fake.session.conversation)[0] == notice


async def test_a_note_is_silent_and_typed_text_interrupts(autojump_clock, service, turns):
    fake = service([Say(LONG, speed=2), "Read it."])
    async with calling(fake, turns=turns) as call:
        call.note("The caller is a regular.")
        await trio.sleep(15)
        assert not call.line.heard
        call.send_text("Count please")
        await trio.sleep(2)
        call.line.type("Stop")

        assert await call.line.hear() != LONG
        assert await call.line.hear(within=1) == "Read it."
    assert "The caller is a regular." in str(fake.session.conversation)
    assert words(call.report.transcript)[::2] == ["Count please", "Stop"]
    assert not seen(call, Problem)


@pytest.mark.parametrize(("lose_marks", "margin"), [(False, 0.01), (True, 2.01)])
async def test_hang_up_follows_the_goodbye(autojump_clock, service, lose_marks, margin):
    caller = ScriptedCaller(playout_delay=0.3)
    caller.lose_marks = lose_marks
    fake = service([(Say("Goodbye then.", seconds=4, speed=100), CallTool("end_call", {}))])
    async with calling(fake, Agent("", [end_call]), caller=caller) as call:
        await caller.say("Bye")
        await caller.wait_for_speech()
        await caller.say("Bye bye")
        await call.wait()

    assert caller.heard == ["Goodbye then."]
    assert 0 <= caller.ended_at - caller.stretches[0].end <= margin
    assert call.report.end_reason == "hung_up"


async def test_the_application_hangs_up_after_its_goodbye(autojump_clock, service):
    async with calling(service(["Goodbye."])) as call:
        await call.hang_up("Say goodbye.")

    assert (call.line.heard, call.line.closed, call.report.end_reason) == (["Goodbye."], True, "hung_up")


@pytest.mark.parametrize("from_tool", [False, True])
async def test_a_goodbye_that_never_ends_is_bounded(autojump_clock, service, from_tool):
    endless = Say(LONG, seconds=300, speed=1.1)
    fake = service([CallTool("end_call", {}), endless] if from_tool else [endless])
    async with calling(fake, Agent("", [end_call]), caller=ScriptedCaller(frame=0.1)) as call:
        await call.line.say("Bye")
        await call.line.wait_for_speech()
        with trio.fail_after(122):
            await (call.wait() if from_tool else call.hang_up())

    assert call.line.closed
    assert not fake.session.open


async def test_stop_ends_a_goodbye_at_once(autojump_clock, service):
    async with calling(service([Hang()])) as call, trio.open_nursery() as nursery:
        nursery.start_soon(call.hang_up, "Say goodbye.")
        await trio.sleep(1)
        call.stop()

    assert call.report.seconds == pytest.approx(1.1, abs=0.01)


async def test_a_failed_transfer_is_told_to_the_caller_and_not_repeated(autojump_clock, service):
    caller = ScriptedCaller()
    caller.refuse_transfer = True
    async with calling(service(["One moment.", "That failed.", "Yes."]), caller=caller) as call:
        assert not await call.transfer("+15550123", "Announce it.")
        await caller.hear()
        with pytest.raises(ConfigError, match="only once"):
            await call.transfer("+15550123")
        assert await ask(call, "Still there?") == "Yes."

    assert "".join(caller.heard).startswith("One moment.That failed.")
    assert [problem.kind for problem in seen(call, Problem)] == ["transfers_failed"]


async def test_a_carrier_that_ends_the_stream_first_has_still_transferred(autojump_clock):
    class Hasty(ScriptedCaller):
        async def transfer(self, number):
            self.hang_up()
            await trio.sleep(1)

    async with calling(ScriptedProvider(), caller=Hasty()) as call:
        assert await call.transfer("+15550123")


async def test_a_transfer_that_the_line_cannot_make_is_refused_before_the_call(autojump_clock):
    caller, fake = ScriptedCaller(transfer=False), ScriptedProvider()
    with pytest.raises(ConfigError, match="transfer"):
        async with open_call(caller, Agent("", [transfer_tool({"desk": "+15550123"})]), fake):
            pass

    assert caller.closed
    assert not fake.connects


async def test_instructions_and_tools_change_from_the_next_response(autojump_clock, service):
    fake = service([Say(LONG, speed=2), "Changed."])
    async with calling(fake) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        call.update(instructions="Be terse.")
        call.update(tools=[end_call])

        assert await call.line.hear() == LONG
        assert await ask(call, "And now?") == "Changed."
    assert (fake.session.instructions, list(fake.session.tools)) == ("Be terse.", ["end_call"])
    assert words(fake.session.conversation) == ["Count", LONG, "And now?", "Changed."]
    assert not seen(call, Problem, ProviderLost, HandedOff)


@pytest.mark.parametrize(
    "other", [Agent("Billing.", name="b"), Agent("Billing.", name="b", greeting="Hi", voice="Kore")]
)
async def test_the_agent_handed_to_is_the_one_who_replies(autojump_clock, service, turns, other):
    @tool(read_only=True)
    def switch(ctx: ToolContext) -> str:
        """Hand off."""
        ctx.hand_off(other)
        return "done"

    fake = service([CallTool("switch", {}), "Billing here."])
    async with calling(fake, Agent("Host.", [switch]), turns=turns) as call:
        await call.line.say("My bill")
        await trio.sleep(20)

    assert call.line.heard == ["Billing here."]
    assert fake.session.instructions == "Billing."
    assert words(fake.session.conversation)[0] == "My bill"
    assert words(fake.session.conversation)[-1] == "Billing here."
    assert seen(call, HandedOff) == [HandedOff("b")]
    assert not fake.refusals


async def test_digits_are_grouped_and_kept_from_the_model_and_report(autojump_clock):
    fake = ScriptedProvider()
    async with calling(fake, Agent("", keypad=Keypad(length=6))) as call:
        call.line.press("7351#86420917")
        await trio.sleep(3.1)

    assert [event.digits for event in seen(call, DigitsPressed)] == ["7351", "864209", "17"]
    assert not fake.session.messages
    assert '"7351"' not in dump_report(call.report)
    assert "7351" not in repr(seen(call, DigitsPressed))


async def test_digits_reach_the_model_and_report_when_asked_for(autojump_clock, service):
    fake = service(["You pressed two."])
    async with calling(fake, Agent("", keypad=Keypad(length=1, to_model=True, in_report=True))) as call:
        call.line.press("2")
        assert await call.line.hear() == "You pressed two."

    assert call.report.digits == ("2",)
    assert words(fake.session.conversation)[0] == "[keypad] 2"


async def test_collected_digits_never_leak_even_when_the_collector_is_cancelled(autojump_clock):
    fake = ScriptedProvider()
    async with calling(fake, Agent("", keypad=Keypad(to_model=True, in_report=True))) as call:
        assert await call.collect_digits(4, wait=5) == ""
        call.line.press("7351")
        assert await call.collect_digits(4) == "7351"
        call.line.press("73")
        with trio.move_on_after(1):
            await call.collect_digits(4)
        call.line.press("51")
        await trio.sleep(10)

    assert not call.report.digits
    assert not fake.session.messages


async def test_silence_is_timed_from_the_end_of_playback_and_speech_resets_it(autojump_clock, service):
    agent = Agent("", greeting="Count.", silence=Silence(after=5, prompts=1))
    async with calling(service([LONG, "There?", "Good.", "There?", "Bye."]), agent) as call:
        await call.line.hear()
        await call.line.hear()
        await call.line.say("Yes")
        await call.wait()

    first, second = call.line.stretches[:2]
    assert second.start - first.end == pytest.approx(5, abs=0.1)
    assert call.line.heard == [LONG, "There?", "Good.", "There?", "Bye."]
    assert call.report.end_reason == "silence"


async def test_a_call_has_a_maximum_length_by_default(autojump_clock):
    fake, options = ScriptedProvider(["Time is up."]), CallOptions(max_wordless=1e6)
    async with calling(fake, AGENT, caller=ScriptedCaller(frame=1), options=options) as call:
        await call.wait()

    assert call.report.end_reason == "max_duration"
    assert 3600 < call.report.seconds < 3605
    assert call.line.heard == ["Time is up."]


@pytest.mark.parametrize(
    "options", [{"max_duration": 0}, {"reconnects": -1}, {"connect_timeout": "5"}, {"max_duration": None}]
)
def test_bad_options_name_the_field(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        CallOptions(**options)
