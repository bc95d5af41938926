"""Shorthand for the engine's whole-call tests."""

import random
from contextlib import asynccontextmanager

import attrs
import trio

from brisvox import MULAW, Agent, AgentTurn, CallerTurn, Clip, open_call
from brisvox.listening import LevelVad, Listening
from brisvox.testing import ScriptedCaller

AGENT = Agent(instructions="You book tables.")
LONG = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"


@asynccontextmanager
async def calling(fake, agent=AGENT, *, turns="server", caller=None, **options):
    """Yields the call, with its ``line`` (the caller) and every event ``seen``, once the first session is up."""
    caller = caller or ScriptedCaller()
    if turns == "manual":
        agent = attrs.evolve(agent, listening=Listening(vad=LevelVad()))
    fakes = fake if isinstance(fake, list) else [fake]
    seen = []
    caller.watchers.append(seen.append)
    async with open_call(caller, agent, [each.provider(turn_detection=turns) for each in fakes], **options) as call:
        call.line, call.seen = caller, seen
        await trio.sleep(0.1)
        yield call


async def ask(call, question):
    await call.line.say(question)
    return await call.line.hear()


def words(entries):
    return [entry.text for entry in entries if isinstance(entry, CallerTurn | AgentTurn)]


def seen(call, *kinds):
    return [event for event in call.seen if isinstance(event, kinds)]


async def until(condition, within=60):
    with trio.fail_after(within):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.01)


def longest_silence(caller, start, end):
    """The longest that the caller heard neither the agent nor a sound, not counting their own speech."""
    heard = sorted((each.start, each.end) for each in [*caller.stretches, *caller.sounds] if each.end > start)
    longest, since = 0, start
    for began, ended in [*(each for each in heard if each[0] < end), (end, end)]:
        speaking = sum(max(0, min(each.end, began) - max(each.start, since)) for each in caller.spoken)
        longest, since = max(longest, began - since - speaking), max(since, ended)
    return longest


def cough(seconds=0.3):
    """A loud sound with no words in it."""
    moderate_codes = bytes([*range(48, 80), *range(176, 208)]) * 4
    return Clip(random.Random(0).randbytes(MULAW.size(seconds)).translate(moderate_codes), MULAW)
