from contextlib import asynccontextmanager

import pytest
import trio

from brisvox._tasks import open_plain_nursery
from brisvox._types import commands, signals
from brisvox._types.entries import Note
from brisvox._types.provider import SessionConfig
from brisvox._types.tools import ToolAnswer, ToolCall
from brisvox.audio import PCM_16K
from brisvox.errors import ConfigError
from brisvox.testing import CallTool, Hang, Say, ScriptedProvider

RESPOND = commands.RequestResponse(1)


class Listener:
    def __init__(self):
        self.signals = []

    def ready(self, session):
        self.session = session

    def signal(self, signal):
        self.signals.append(signal)

    def of(self, kind):
        return [signal for signal in self.signals if isinstance(signal, kind)]

    async def send(self, *sent, wait=1):
        before = len(self.signals)
        for command in sent:
            self.session.send(command)
        assert len(self.signals) == before  # a session never calls its listener from send
        await trio.sleep(wait)


@asynccontextmanager
async def connect(provider):
    listener = Listener()
    async with open_plain_nursery() as nursery:
        config = SessionConfig(instructions="", input_format=PCM_16K, output_format=PCM_16K)
        nursery.start_soon(provider.run, config, listener)
        await provider.wait_for_session()
        yield listener
        nursery.cancel_scope.cancel()


async def test_speech_keeps_its_delay_speed_and_stall(autojump_clock):
    provider = ScriptedProvider([Say("One two", 4, speed=2, delay=1, stall_after=2.45, stall_for=10)])
    async with connect(provider) as listener:
        await listener.send(RESPOND, wait=5)
        assert sum(len(signal.audio) for signal in listener.of(signals.AgentAudio)) == PCM_16K.size(2.45)
        await trio.sleep(10)
    sent = provider.session.sent
    assert [sent[1].at - sent[0].at, sent[-1].at - sent[0].at] == pytest.approx([1, 13])
    assert sent[-1].message.status == "completed"


@pytest.mark.parametrize(
    ("transcript", "order"), [("along", "TAATAAA"), ("first", "TAAAAA"), ("last", "AAAAAT"), ("never", "AAAAA")]
)
async def test_the_transcript_comes_where_it_is_asked_to(autojump_clock, transcript, order):
    async with connect(ScriptedProvider([Say("One two", 0.5, transcript=transcript)])) as listener:
        await listener.send(RESPOND)
    assert "".join(type(s).__name__[5] for s in listener.of(signals.AgentText | signals.AgentAudio)) == order


async def test_a_response_that_may_not_use_tools_speaks_instead(autojump_clock):
    provider = ScriptedProvider([CallTool("f")])
    async with connect(provider) as listener:
        await listener.send(commands.RequestResponse(1, "Wind up.", tools=False))
    assert [entry.text for entry in provider.session.conversation] == ["Okay."]
    assert provider.session.model.requests == ["Wind up."]


async def test_a_second_request_is_refused_while_a_response_is_active(autojump_clock):
    async with connect(ScriptedProvider([Hang()])) as listener:
        await listener.send(RESPOND, commands.RequestResponse(2), commands.CancelResponse())
    assert listener.of(signals.RequestRefused) == [signals.RequestRefused(2)]
    assert listener.signals[-1].status == "cancelled"


@pytest.mark.parametrize(
    ("capabilities", "command", "code"),
    [
        ({}, commands.CommitTurn(), "unsupported_command"),
        ({"truncation": False}, commands.Truncate("a", 0, ""), "unsupported_command"),
        ({"reconfigure": False}, commands.Reconfigure("", ()), "unsupported_command"),
        ({"server_vad": False}, commands.CommitTurn(), "input_audio_buffer_commit_empty"),
        ({}, commands.AddHistory((Note(""),)), "invalid_value"),
        ({}, commands.AnswerTools((ToolAnswer(ToolCall("c", "f", "{}"), "1"),)), "invalid_tool_call_id"),
    ],
)
async def test_commands_that_break_the_contract_are_refused(autojump_clock, capabilities, command, code):
    provider = ScriptedProvider(**capabilities)
    async with connect(provider) as listener:
        await listener.send(command)
    assert listener.signals == [signals.ProviderWarning(code)]
    assert provider.refusals[0].startswith(code)


@pytest.mark.parametrize("script", ["Hello", Say("Hello"), [["Hello"]], [None]])
def test_a_malformed_script_is_refused_at_once(script):
    with pytest.raises(ConfigError):
        ScriptedProvider(script)
