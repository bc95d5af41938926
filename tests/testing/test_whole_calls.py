"""The three fakes must look alike from a call."""

import pytest
import trio

from brisvox import Agent, AgentTurn, CallerTurn, CallFailed, ToolUse, open_call, tool
from brisvox.listening import LevelVad, Listening
from brisvox.testing import CallTool, Fail, FakeGemini, FakeRealtime, Hang, Say, ScriptedCaller, ScriptedProvider


@tool
async def book(name: str, guests: int) -> str:
    """Book a table."""
    return f"{name}: {guests}"


@pytest.fixture(params=[ScriptedProvider, FakeRealtime, FakeGemini])
def make_fake(request):
    return request.param


@pytest.fixture(params=["server", "manual"])
def dial(request):
    def dial(caller, fake, **options):
        listening = Listening(vad=LevelVad()) if request.param == "manual" else None
        agent = Agent("You book tables.", [book], listening=listening, **options)
        return open_call(caller, agent, fake.provider(turn_detection=request.param))

    return dial


def texts(entries):
    return [entry.text for entry in entries if isinstance(entry, CallerTurn | AgentTurn)]


async def test_a_booking(autojump_clock, make_fake, dial):
    caller, fake = ScriptedCaller(), make_fake([CallTool("book", {"name": "Ada", "guests": 2}), Say("Booked for two.")])
    async with dial(caller, fake) as call:
        await caller.say("A table for two")
        assert await caller.hear() == "Booked for two."
    session = fake.session
    assert texts(session.conversation) == texts(call.report.transcript) == ["A table for two", "Booked for two."]
    [use] = [entry for entry in session.conversation if isinstance(entry, ToolUse)]
    assert "Ada: 2" in use.output
    assert (session.instructions, session.tools) == ("You book tables.", ["book"])
    assert call.report.usage.output_audio == session.model.usage.output_audio > 0
    assert (fake.refusals, caller.refusals, caller.gaps, session.open, caller.closed) == ([], [], [], False, True)


async def test_an_interruption(autojump_clock, make_fake, dial):
    story = "one two three four five six seven eight nine ten"
    caller, fake = ScriptedCaller(playout_delay=0.08), make_fake([Say(story, 10), "Stopped."])
    async with dial(caller, fake, greeting="Count."):
        await caller.wait_for_speech()
        await trio.sleep(3)
        await caller.say("Stop")
        cut = await caller.hear()
        assert await caller.hear() == "Stopped."
    assert story.startswith(cut)
    assert 3 <= caller.stretches[0].clip.seconds < 3.5
    remembered = next(entry for entry in fake.session.conversation if isinstance(entry, AgentTurn))
    assert remembered.seconds == pytest.approx(
        10 if make_fake is FakeGemini else caller.stretches[0].clip.seconds, abs=0.1
    )
    assert fake.refusals == []


@pytest.mark.parametrize("fault", ["drop", "abort", "expire", "go_away", "go_dead"])
async def test_the_script_and_the_memory_outlast_a_session(autojump_clock, make_fake, dial, fault):
    caller, fake = ScriptedCaller(frame=0.1), make_fake(lambda conversation: f"You said {texts(conversation)[0]}.")
    async with dial(caller, fake):
        await caller.say("Ada")
        assert await caller.hear() == "You said Ada."
        if fault == "go_dead":
            fake.session.mute(pongs=False)
        else:
            getattr(fake.session, fault)()
        await trio.sleep(70 if fault.startswith("go_") else 1)
        await caller.say("Who?")
        assert await caller.hear() == "You said Ada."
        assert [session.open for session in fake.sessions] == [False, True]
    assert fake.refusals == []


@pytest.mark.parametrize("fault", [Fail(), Hang(), Hang(started=False)], ids=str)
async def test_a_bad_response_is_followed_by_a_good_one(autojump_clock, make_fake, dial, fault):
    caller = ScriptedCaller(frame=0.1)
    async with dial(caller, make_fake([fault, "Here."])):
        await caller.say("Hello")
        assert await caller.hear() == "Here."


async def test_late_transcripts_and_odd_chunks(autojump_clock, make_fake, dial):
    caller, fake = ScriptedCaller(), make_fake([Say("First", chunk_sizes=(1, 479, 481))])
    fake.transcript_delay, fake.latency = 0.2, 0.05
    async with dial(caller, fake) as call:
        await caller.say("One")
        assert await caller.hear() == "First"
    assert texts(call.report.transcript) == ["One", "First"]


async def test_overlapping_items_are_heard_in_order(autojump_clock, make_fake, dial):
    caller = ScriptedCaller()
    async with dial(caller, make_fake([(Say("One two ", speed=2), Say("three", delay=-0.2))]), greeting="Count."):
        assert await caller.hear() == "One two three"


async def test_a_refused_seed(autojump_clock, make_fake, dial):
    caller, fake = ScriptedCaller(frame=0.1), make_fake(["First", "Second"])
    async with dial(caller, fake):
        await caller.say("One")
        await caller.hear()
        fake.refuse_seeds()
        fake.session.drop()
        await trio.sleep(5)
        await caller.say("Two")
        assert await caller.hear() == "Second"
    assert "the history was refused" in fake.refusals[0]


@pytest.mark.parametrize("fault", ["reject_key", "exhaust_quota"])
async def test_an_account_fault_ends_the_call_at_the_first_attempt(autojump_clock, make_fake, dial, fault):
    caller, fake = ScriptedCaller(), make_fake()
    getattr(fake, fault)()
    with pytest.raises(CallFailed):
        async with dial(caller, fake) as call:
            await call.wait()
    assert (len(fake.connects), caller.closed) == (1, True)
