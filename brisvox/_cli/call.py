"""``brisvox call``: play a caller to an agent through the whole engine, in real time."""

import argparse
import logging
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import redirect_stdout
from typing import TextIO

import attrs
import trio

from brisvox import dump_report, open_call
from brisvox._cli.call_inputs import SpeechInput, check_recording_path, read_turns, voice_turns
from brisvox._cli.call_script import CallerScript
from brisvox._cli.loading import flag_options, load_agent, make_provider
from brisvox._tasks import open_plain_nursery
from brisvox._types.agent import Agent
from brisvox._types.provider import Provider
from brisvox.audio import PCM_24K
from brisvox.errors import BrisvoxError
from brisvox.providers.local import LocalModels
from brisvox.testing import ScriptedCaller


def run(args: argparse.Namespace) -> int:
    turns = read_turns(args.turns)
    if args.record:
        check_recording_path(args.record, args.turns)
    logging.getLogger("brisvox").setLevel(logging.ERROR)  # the printed transcript already shows each warning's cause
    report_to = sys.stdout if args.json else None
    with redirect_stdout(sys.stderr if args.json else sys.stdout):  # the agent's own code may print too
        agent = load_agent(args.agent)
        provider = make_provider(
            args.provider, args.model, args.provider_url, bool(args.allow_plaintext), flag_options(args)
        )
        return trio.run(_until_interrupted, args, fit_to_demo_model(agent, provider), provider, turns, report_to)


def fit_to_demo_model(agent: Agent, provider: Provider) -> Agent:
    """The embedded chat model refuses an agent with tools. For a first try, go on without them, and say so."""
    if not (agent.tools and isinstance(provider, LocalModels)) or provider.stages.chat.calls_tools:
        return agent
    print(
        f"brisvox: the embedded chat model cannot call tools, so the agent runs without"
        f" {', '.join(tool.spec.name for tool in agent.tools)} and may make things up. For tools, add"
        " --provider-url URL --model NAME (Ollama, llama.cpp, vLLM), or --provider openai or gemini.",
        file=sys.stderr,
    )
    # The embedded model ignores this disclaimer unless it comes before the agent's instructions.
    instructions = (
        "You are a demo with no access to real-time information or tools, such as:"
        f" {' '.join(tool.spec.description[:100] for tool in agent.tools[:5])}"
        f" If asked for these, say that you have no access. Your role: {agent.instructions}"
    )
    return attrs.evolve(agent, tools=(), instructions=instructions)


async def _until_interrupted(
    args: argparse.Namespace, agent: Agent, provider: Provider, turns: list[SpeechInput], report_to: TextIO | None
) -> int:
    """Ctrl-C cancels the call instead of raising in the middle of it, so the recording and the report are whole."""

    async def cancel_on(signals: AsyncIterator[int]) -> None:
        await anext(signals)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C kills the process at once
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGINT) as signals:
        async with open_plain_nursery() as nursery:
            nursery.start_soon(cancel_on, signals)
            await _hold_call(args, agent, provider, turns, report_to)
            nursery.cancel_scope.cancel()
            return 0
    return 128 + signal.SIGINT


async def _hold_call(
    args: argparse.Namespace, agent: Agent, provider: Provider, turns: list[SpeechInput], report_to: TextIO | None
) -> None:
    clips = await voice_turns(turns)
    await provider.prepare()
    caller = ScriptedCaller(PCM_24K)
    script = None
    try:
        async with open_call(caller, agent, provider, record=args.record) as call:
            script = CallerScript(call, caller)
            await script.play(clips, greeted=bool(agent.greeting), interrupt_after=args.interrupt_after)
    finally:
        if script and report_to:
            print(dump_report(call.report), file=report_to)
    if script.unanswered:
        numbers = ", ".join(map(str, script.unanswered))
        raise BrisvoxError(f"the agent did not answer turn {numbers}: check that it holds clear speech")
