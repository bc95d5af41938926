"""Whole calls through the engine, on stand-in stages."""

import json

import pytest
import trio

from brisvox import Agent, AgentTurn, CallerTurn, CallFailed, ProviderError, open_call, tool
from brisvox.audio import PCM_16K
from brisvox.providers.local import ChatEndpoint
from brisvox.testing import ScriptedCaller
from tests.local.chat_server import DONE, call_part, chat_server, delta, words
from tests.local.stand_ins import Talker, local

AGENT = Agent("Be brief.")
STORY = "One two. Three four. Five six. Seven eight. Nine ten. Eleven twelve."


async def test_after_a_barge_in_the_model_remembers_only_what_was_heard(autojump_clock):
    caller, chat = ScriptedCaller(), Talker(STORY, "Stopped.")
    async with open_call(caller, AGENT, local(chat)) as call:
        await caller.say("count")
        await caller.wait_for_speech()
        await trio.sleep(1)
        await caller.say("enough")
        await call.wait_idle()

    first, cut, second = chat.requests[1].entries
    assert (first, second) == (CallerTurn("count"), CallerTurn("enough"))
    assert cut.text == call.report.transcript[1].text
    assert cut.text.startswith("One two. Three")
    assert abs(len(cut.text) - len(caller.heard[0])) <= len("Three ")
    assert caller.heard[-1].strip() == "Stopped."


async def test_transient_failure_is_answered_by_a_new_session_that_has_the_history(autojump_clock):
    caller, chat = ScriptedCaller(), Talker("Hi Sam.", ProviderError("busy"), "Sam.")
    async with open_call(caller, AGENT, local(chat)) as call:
        for text in ("I am Sam", "who am I"):
            await caller.say(text)
            await caller.hear()
        await call.wait_idle()

    assert [entry.text for entry in chat.requests[-1].entries] == ["I am Sam", "Hi Sam.", "who am I"]
    assert [entry.text for entry in call.report.transcript] == ["I am Sam", "Hi Sam.", "who am I", "Sam."]


async def test_permanent_failure_ends_the_call_with_its_cause(autojump_clock):
    chat = Talker(ProviderError("no such model", permanent=True))
    with pytest.raises(CallFailed, match="no such model"):
        async with open_call(ScriptedCaller(), Agent("Be brief.", greeting="Greet."), local(chat)) as call:
            await call.wait()


async def test_tool_round_trip_through_a_chat_endpoint():
    @tool(read_only=True)
    async def get_weather(city: str) -> str:
        """Today's weather in a city."""
        return f"sun in {city}"

    def asks(city):
        opening = call_part(0, "call_0", name="get_weather", arguments='{"city"')
        return [opening, call_part(0, arguments=f': "{city}"}}'), delta("tool_calls"), DONE]

    caller, agent = ScriptedCaller(PCM_16K), Agent("Tell the weather.", [get_weather])
    async with (
        chat_server(asks("Oslo"), asks("Rome"), words("Sun.")) as server,
        open_call(caller, agent, local(ChatEndpoint(server.url, "small"))) as call,
    ):
        await caller.say("weather")
        await caller.wait_for_speech()
        await call.wait_idle()

    [offered] = server.requests[0]["tools"]
    assert (offered["function"]["name"], offered["function"]["parameters"]["required"]) == ("get_weather", ["city"])
    messages = server.requests[-1]["messages"]
    assert [message["role"] for message in messages] == ["system", "user", *["assistant", "tool"] * 2]
    assert json.loads(messages[2]["tool_calls"][0]["function"]["arguments"]) == {"city": "Oslo"}
    assert "sun in Oslo" in messages[3]["content"]
    assert "sun in Rome" in messages[5]["content"]
    assert [record.outcome for record in call.report.tools] == ["succeeded"] * 2
    assert isinstance(call.report.transcript[-1], AgentTurn)
    assert caller.heard[0].strip() == call.report.transcript[-1].text == "Sun."
    assert call.report.usage_by_model["small"].output_text == 5
