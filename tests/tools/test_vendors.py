"""Tools through the real providers, against the fake services."""

import pytest
import trio

from brisvox import ToolFinished, tool
from brisvox.testing import CallTool, FakeGemini, FakeRealtime, Say
from tests.tools.calls import dial

both = pytest.mark.parametrize("fake", [FakeRealtime, FakeGemini])


def sent(service, kind):
    return [message for message in service.session.messages if message.get("type") == kind]


async def test_three_calls_in_one_response_get_three_outputs_and_one_request(autojump_clock):
    service = FakeRealtime([tuple(CallTool("look", {"seconds": seconds}) for seconds in (3, 1, 2)), "Free."])
    async with dial(service) as place:
        assert await place.turn() == "Free."

    assert (len(service.session.model.answers), len(sent(service, "response.create"))) == (3, 1)
    assert service.refusals == []


@pytest.mark.parametrize("earlier", [1, 0], ids=["later request", "first request"])
async def test_a_request_that_collides_with_the_service_s_own_response_is_sent_again_once(autojump_clock, earlier):
    @tool(read_only=True)
    async def race():
        service.session.model.respond()  # the engine learns of this only after it has asked for a response
        return "free"

    service = FakeRealtime([*[CallTool("look")] * earlier, CallTool("race"), Say("Hm.", 1, speed=1), "Free."])
    service.latency = 0.2
    async with dial(service, race) as place:
        await place.caller.say("Hi")
        await trio.sleep(20)

    assert "".join(place.caller.heard) == "Hm.Free."
    assert [refusal.split(":")[0] for refusal in service.refusals] == ["conversation_already_has_active_response"]
    assert (len(sent(service, "response.create")), len(service.session.model.answers)) == (2 + earlier, 1 + earlier)


@both
@pytest.mark.parametrize("seconds", [0, 2], ids=["cut confirmation", "cut tool"])
async def test_a_booking_is_not_made_twice_after_a_barge_in(autojump_clock, fake, seconds):
    first = CallTool("book", {"name": "Ann", "seconds": seconds})
    again = CallTool("book", f'{{"seconds": {seconds}.0, "guests": 2, "name": "Ann"}}')
    confirmation = [] if seconds else [Say("Your table is booked.", 6)]
    service = fake([first, *confirmation, again, CallTool("book", {"name": "Bob"}), "Both booked."])
    async with dial(service) as place:
        await place.start_tool()
        await trio.sleep(0.5)
        await place.caller.say("And one for Bob", 3)
        await trio.sleep(10)

    assert place.bookings == ["Ann", "Bob"]
    assert place.answers()[-2:] == ["already_done", "table 2"]
    assert "table 1" in service.session.model.answers[-2][1]
    assert "Both booked." in place.caller.heard
    assert service.refusals == []


@both
async def test_a_result_reaches_the_model_though_the_caller_interrupted_the_tool(autojump_clock, fake):
    service = fake([CallTool("book", {"seconds": 4}), "Yes?", "Booked."])
    async with dial(service) as place:
        await place.start_tool()
        assert [await place.turn("Hello"), await place.caller.hear()] == ["Yes?", "Booked."]

    assert place.remembered().count("table 1") == 1
    assert service.refusals == []


@both
async def test_each_failing_call_gets_one_error_and_the_model_speaks(autojump_clock, fake):
    failing = [CallTool("crash"), CallTool("look", {"seconds": 1e6}), CallTool("nonesuch")]
    # Gemini's arguments are an object on the wire, so they cannot be broken JSON.
    failing.append(CallTool("book", '{"name": "An' if fake is FakeRealtime else {"name": 3}))
    service = fake([reply for call in failing for reply in ((Say("Let me see.", 7), call), "Sorry.")])
    async with dial(service) as place:
        for _ in failing:
            await place.caller.say("Hi")
            await trio.sleep(12)

    assert place.answers() == ["tool_failed", "timeout", "unknown_tool", "invalid_arguments"]
    assert len(dict(service.session.model.answers)) == len(service.session.model.answers) == 4
    finished = [event.record for event in place.events if isinstance(event, ToolFinished)]
    assert [record.seconds for record in finished] == pytest.approx([0, 5, 0, 0])
    assert "".join(place.caller.heard) == "Let me see.Sorry." * 4
    assert (place.caller.gaps, service.refusals) == ([], [])


@pytest.mark.parametrize("name", ["look", "book"])
async def test_gemini_still_gets_its_answer_after_an_interruption_that_it_does_not_know_of(autojump_clock, name):
    service = FakeGemini([CallTool(name, {"seconds": 4})])
    async with dial(service) as place:
        await place.start_tool()
        place.call.send_text("Never mind.")
        assert await place.caller.hear(within=3) == "Okay."
        await trio.sleep(10)

    [(_, output)] = service.session.model.answers
    assert "interrupted" in output
    assert (len(service.sessions), service.refusals) == (1, [])


async def test_a_call_that_gemini_withdraws_is_cancelled_and_goes_unanswered(autojump_clock):
    service = FakeGemini([CallTool("look", {"seconds": 4}), "Go on."])
    async with dial(service) as place:
        await place.start_tool()
        assert await place.turn("Wait") == "Go on."

    assert (service.session.model.answers, place.cancelled, service.refusals) == ([], 1, [])
