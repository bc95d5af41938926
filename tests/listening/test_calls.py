"""Listening in whole calls."""

import pytest
import trio

from brisvox import Agent, AgentTurn, CallerTurn, Clip, ConfigError, open_call
from brisvox.audio import MULAW, PCM_16K, PCM_24K
from brisvox.listening import LevelVad, Listening
from brisvox.testing import Echo, Say, ScriptedCaller, ScriptedProvider, transcribe
from tests.listening import scenes
from tests.listening.standins import Judge

ANSWER = "We are open from nine to five."
EAGER = {"server": {}, "manual": {"vad": LevelVad(50)}}  # the default VAD would take a faint, even echo for noise
both_modes = pytest.mark.parametrize("mode", ["server", "manual"])


def call_with(caller, mode="manual", **options):
    provider = ScriptedProvider([Say(ANSWER, 5), "Go on."]).provider(turn_detection=mode)
    return open_call(caller, Agent("Help.", listening=Listening(**options)), provider)


def caller_said(call):
    return [entry.text for entry in call.report.transcript if isinstance(entry, CallerTurn)]


async def talk_over_the_answer(caller, text, seconds=None):
    await caller.say("When?")
    await caller.wait_for_speech()
    await trio.sleep(2)
    await caller.say(text, seconds)
    await trio.sleep(6)


async def words_in(clip):
    await trio.sleep(0.1)
    return transcribe(clip)


@both_modes
async def test_unguarded_the_agent_interrupts_itself(autojump_clock, mode):
    caller = ScriptedCaller(echo=Echo())
    async with call_with(caller, mode, **EAGER[mode]):
        await caller.say("When?")
        assert await caller.hear() != ANSWER


@both_modes
@pytest.mark.parametrize(("format", "delay"), [(MULAW, 0.15), (PCM_24K, 0.55)], ids=str)
async def test_the_agent_does_not_hear_itself(autojump_clock, mode, format, delay):
    caller = ScriptedCaller(format, echo=Echo(delay, 0.1))
    async with call_with(caller, mode, echo_guard=True, **EAGER[mode]) as call:
        await caller.say("When?")
        await trio.sleep(9)
    assert (caller.heard, caller.clears, caller_said(call)) == ([ANSWER], [], ["When?"])


@both_modes
async def test_the_caller_interrupts_through_the_echo(autojump_clock, mode):
    caller = ScriptedCaller(echo=Echo())
    async with call_with(caller, mode, echo_guard=True, **EAGER[mode]) as call:
        await talk_over_the_answer(caller, "Wait a moment")
    first, second = (entry for entry in call.report.transcript if isinstance(entry, AgentTurn))
    assert (first.interrupted, second.interrupted, caller.heard[-1]) == (True, False, "Go on.")
    assert len(caller_said(call)) == 2
    assert caller_said(call)[1].startswith("Wait a moment")


@both_modes
@pytest.mark.parametrize("interrupts", [False, True])
async def test_a_real_voice_interrupts_and_a_real_echo_does_not(autojump_clock, mode, interrupts):
    agent_voice, caller_voice = (Clip(scenes.encode(speech, PCM_16K), PCM_16K) for speech in scenes.librivox()[:2])
    caller = ScriptedCaller(echo=Echo())
    async with call_with(caller, mode, echo_guard=True) as call, trio.open_nursery() as nursery:
        nursery.start_soon(call.play, agent_voice)
        await trio.sleep(3)
        if interrupts:
            await caller.say(caller_voice)
        await trio.sleep(6)
    assert (bool(caller.clears), len(caller.heard) > 1) == (interrupts, interrupts)


@pytest.mark.parametrize(("seconds", "said"), [(0.3, ["When?"]), (0.6, ["When?", "Hey"])])
async def test_only_long_enough_speech_interrupts(autojump_clock, seconds, said):
    caller = ScriptedCaller()
    async with call_with(caller, vad=LevelVad(), min_interruption=0.5) as call:
        await talk_over_the_answer(caller, "Hey", seconds)
    assert caller_said(call) == said
    assert (caller.heard == [ANSWER]) == (len(said) == 1)


async def test_a_backchannel_leaves_the_answer_playing(autojump_clock):
    caller = ScriptedCaller()
    async with call_with(caller, transcriber=words_in) as call:
        await talk_over_the_answer(caller, "Mm-hmm", 0.45)
    assert (caller.heard, caller_said(call)) == ([ANSWER], ["When?"])
    assert call.report.counters["backchannels_ignored"] == 1


async def test_a_quick_no_interrupts_and_reaches_the_model_whole(autojump_clock):
    caller = ScriptedCaller()
    async with call_with(caller, transcriber=words_in, min_interruption=1) as call:
        await talk_over_the_answer(caller, "No", 0.15)
    assert (len(caller.clears), caller_said(call)) == (1, ["When?", "No"])


async def test_smart_turn_waits_out_a_pause_and_then_answers_sooner(autojump_clock):
    caller = ScriptedCaller()
    async with call_with(caller, smart_turn=Judge(False, True)) as call:
        await caller.say("I would like ")
        await trio.sleep(1.5)
        await caller.say("a table.")
        await caller.wait_for_speech(within=0.5)
        await caller.hear()
    assert caller_said(call) == ["I would like a table."]


async def test_a_rule_that_cannot_apply_is_refused_before_the_call(autojump_clock):
    provider = ScriptedProvider()
    with pytest.raises(ConfigError, match='turn_detection="manual"'):
        async with open_call(ScriptedCaller(), Agent("Help.", listening=Listening(min_interruption=0.5)), provider):
            pass
    assert provider.connects == []
