"""One check for each item that docs/providers.md lists as unconfirmed. None has been run against a live service.

Each comes with the script that lets a fake play the service, so that the check's own code is tested.
"""

from collections.abc import Callable

import attrs
import pytest
import trio

from brisvox import AgentTurn, CallerTurn, Note, ProviderError, ToolUse
from brisvox._types import commands, signals
from brisvox._types.tools import ToolAnswer, ToolSpec
from brisvox.testing import CallTool, Say

BOOK = ToolSpec(
    "book",
    "Book a table at once. Needs nothing but the party.",
    {
        "type": "object",
        "properties": {"party": {"$ref": "#/$defs/Party"}, "wish": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
        "required": ["party"],
        "additionalProperties": False,
        "$defs": {"Party": {"type": "object", "properties": {"guests": {"type": "integer", "minimum": 1}}}},
    },
)
BOOKING = CallTool("book", {"party": {"guests": 2}})
COUNT = "Count slowly from one to sixty."
COUNTING = Say("One, two, three.", 20, speed=2)


@attrs.frozen
class Check:
    vendor: str
    run: Callable
    script: tuple

    def __str__(self):
        return f"{self.vendor}-{self.run.__name__}"


CHECKS = []


def check(*script, vendors=("openai", "gemini")):
    def register(run):
        CHECKS.extend(Check(vendor, run, script) for vendor in vendors)
        return run

    return register


def typed(text):
    return commands.AddHistory((CallerTurn(text),))


@check("Paris.")
async def spoken_turn(service):
    async with service.session() as probe:
        await probe.say("What is the capital of France?")
        await probe.expect_speech("paris")
        assert probe.seen(signals.SpeechStarted)
        assert probe.seen(signals.SpeechStopped)
        await probe.until(lambda: any("france" in said.text.lower() for said in probe.seen(signals.CallerText)))
        await probe.until(lambda: any(bill.usage.output_audio for bill in probe.seen(signals.UsageReported)))


@check("Welcome.", "Paris.")
async def manual_turn(service):
    async with service.session(turn_detection="manual") as probe:
        await probe.expect_speech(request=probe.request("Greet the caller."))
        await probe.expect_quiet()
        probe.send(commands.StartTurn())
        await probe.say("What is the capital of France?", then_silence=0.2)
        probe.send(commands.CommitTurn())
        await probe.expect_speech("paris", probe.request())
        await probe.expect_quiet()
        assert len(probe.seen(signals.TurnCommitted)) == 1


@check("Paris.")
async def options(service):
    async with service.session(languages=["en"], keywords=["France"], end_silence=0.6, prefix_padding=0.2) as probe:
        await probe.say("What is the capital of France?")
        await probe.expect_speech("paris")


@check("The garden.")
async def seeded_history(service):
    booked = ToolUse("book", '{"party":{"guests":2}}', '{"area":"garden"}')
    history = (CallerTurn("A table for two."), booked, Note("The caller is a regular."), AgentTurn("It is booked."))
    async with service.session(tools=(BOOK,), history=history) as probe:
        await probe.expect_quiet()
        await probe.say("Which area is my table in?")
        await probe.expect_speech("garden")


@check("Welcome.", "Tomato.")
async def note_and_typed_text(service):
    async with service.session() as probe:
        await probe.expect_speech(request=probe.request("Greet the caller."))
        probe.send(commands.AddHistory((Note("Today's soup is tomato."),)))
        await probe.expect_quiet()
        probe.send(typed("What is today's soup?"))
        await probe.expect_speech("tomato", probe.request())
        assert not probe.seen(signals.SpeechStarted)


async def answer_a_booking(probe):
    probe.send(typed("Book a table for two guests now, with no questions."))
    probe.request()
    [call] = (await probe.answer()).calls
    await probe.expect_quiet()
    probe.send(commands.AnswerTools((ToolAnswer(call, '{"booked":true,"tell_the_caller":"a garden table"}'),)))


@check(BOOKING, "A garden table.")
async def tool_round(service):
    async with service.session(tools=(BOOK,)) as probe:
        await answer_a_booking(probe)
        await probe.expect_speech("garden", probe.request())
        await probe.expect_quiet()


@check(BOOKING, "Booked. Pineapple.")
async def instructions_after_tools(service):
    async with service.session(tools=(BOOK,)) as probe:
        await answer_a_booking(probe)
        await probe.expect_speech("pineapple", probe.request("End your reply with the word pineapple."))


@check(COUNTING, "Paris.")
async def barge_in(service):
    async with service.session() as probe:
        probe.request(COUNT)
        await probe.until(lambda: probe.seen(signals.AgentAudio))
        await probe.say("Stop. What is the capital of France?")
        assert probe.seen(signals.SpeechStarted)
        await probe.until(lambda: "paris" in "".join(said.text for said in probe.seen(signals.AgentText)).lower())


@check(COUNTING, "Paris.")
async def cancel_then_ask(service):
    async with service.session() as probe:
        probe.request(COUNT)
        await probe.until(lambda: probe.seen(signals.AgentAudio))
        probe.send(commands.CancelResponse())
        await probe.until(lambda: probe.seen(signals.ResponseDone))
        request = probe.request("Stop counting, and name the capital of France.")
        assert (await probe.answer()).done.status == "cancelled"
        await probe.expect_speech("paris", request)
        assert not probe.seen(signals.SpeechStarted)


@check("Pineapple.", vendors=["gemini"])
async def context_update(service):
    async with service.session(reconfigure=True) as probe:
        probe.send(commands.Reconfigure("Whatever happens, say only the word pineapple.", (BOOK,)))
        await probe.expect_speech("pineapple", probe.request())


@check(COUNTING, "Yes?", vendors=["openai"])
async def races(service):
    async with service.session() as probe:
        first, second = probe.request(COUNT), probe.request()
        answer = await probe.expect_speech(request=first)
        assert probe.seen(signals.RequestRefused) == [signals.RequestRefused(second)]
        item, whole = probe.seen(signals.AgentAudio)[0].item_id, probe.config.output_format.seconds(len(answer.audio))
        probe.send(commands.Truncate(item, whole + 5, ""), commands.Truncate(item, 0.5, ""), commands.CancelResponse())
        await probe.expect_speech(request=probe.request("Ask how you can help."))


@check()
async def bad_key(service):
    with pytest.raises(ProviderError) as raised:
        async with service.session(api_key="not-a-real-key") as probe:
            await probe.expect_quiet()
    assert raised.value.permanent


@check("Hello.")
async def idle_until_the_limit(service):
    """Pongs keep a silent session alive, and it lasts until the engine would have replaced it."""
    async with service.session() as probe:
        await trio.sleep(probe.provider.capabilities.session_limit - 100)
        await probe.expect_speech(request=probe.request("Say hello."))


@check(vendors=["gemini"])
async def go_away(service):
    async with service.session() as probe:
        [ending, *_] = await probe.until(lambda: probe.seen(signals.SessionEnding), within=900)
        assert ending.seconds > 0
