"""Each check must notice an engine that has been broken in the way that it looks for."""

import attrs
import pytest
import trio

from brisvox import CallerStarted
from brisvox._call.audio_in import ignored_speech
from brisvox._call.audio_out import agent_speech, playout, pump, utterance
from brisvox._call.audio_out.words import Cut
from brisvox._call.conversation import (
    false_interruptions,
    key_input,
    responses,
    state,
    steering,
    tool_bridge,
    turn_taking,
    waiting,
)
from brisvox._call.session import recovery
from brisvox._call.shared import history
from brisvox._types.commands import AnswerTools, CommitTurn
from brisvox._types.trimming import Fitted
from brisvox.providers._openai.codec import RealtimeCodec
from brisvox.testing import ScriptedCaller
from brisvox.testing.faults import Answer, BrokenPromise, Scenario, Step, Use, check_scenario
from brisvox.tools import _ledger as ledger
from tests.faults.agents import HOST

BOOK = Answer(words=0, uses=(Use("book", {"guests": 2}, takes=1.5),))
BARGE_IN = Scenario(steps=(Step("speak", wait=1.0), Step("drop", wait=2.0)), answers=(Answer(words=14),))
REPEAT = Scenario(steps=(Step("speak", wait=0.2),), answers=(BOOK, BOOK))
SLOW = Scenario(answers=(BOOK,))
TOO_SLOW = Scenario(answers=(Answer(words=0, uses=(Use("book", {"guests": 2}, takes=20.0),)),))
LEAVE = Scenario(steps=(Step("leave", wait=0.2),), answers=(BOOK,))
WAIT = Step("note", wait=60)
DEAF = Scenario(
    services=("openai", "gemini"), steps=(Step("go_deaf", wait=1.0, size=90.0), Step("insist", size=9.0), WAIT)
)
OUTAGE = Scenario(steps=(Step("announced_outage", wait=1.0, size=12.0), Step("speak", wait=1.0)))
COUGH = Scenario(services=("gemini",), steps=(Step("cough", wait=0.5), WAIT), answers=(Answer(words=14),))
TYPE_AHEAD = Scenario(steps=(Step("ask_pin", wait=1.0, size=0.1),), answers=(Answer(), Answer(words=14)))
ENCODE = RealtimeCodec.encode
FAILED = recovery.Recovery.failed


def nothing(*args, **kwargs):
    return None


def sending(kind, times):
    return lambda self, command: ENCODE(self, command) * (times if isinstance(command, kind) else 1)


def ignoring_waits(self, now, **how):
    return FAILED(self, now, **how | {"retry_after": 0.0})


async def close_and_linger(self):
    self.closed = True
    self._end()
    trio.lowlevel.spawn_system_task(trio.sleep_forever)


BREAKAGES = {
    "no clear": ("stale_audio", BARGE_IN, ScriptedCaller, "clear", nothing),
    "no cut": ("stale_audio", BARGE_IN, pump.Pump, "cut", lambda *_: []),
    "no truncation": ("truncation", BARGE_IN, agent_speech.AgentSpeech, "_truncate", nothing),
    "sent counts as heard": ("truncation", BARGE_IN, playout.Playout, "heard", lambda self, now: self.sent),
    "unheard words kept": ("history", BARGE_IN, utterance, "split_heard", lambda text, *_, **__: Cut(text, "", 9)),
    "heard words lost": ("history", BARGE_IN, utterance, "split_heard", lambda text, *_, **__: Cut("", text, 0)),
    "no seed": ("seeds", BARGE_IN, history.History, "seed", lambda *_: ()),
    "answered twice": ("tool_answers", SLOW, RealtimeCodec, "encode", sending(AnswerTools, 2)),
    "never answered": ("tool_answers", SLOW, RealtimeCodec, "encode", sending(AnswerTools, 0)),
    "side effect repeated": ("side_effects", REPEAT, ledger.Ledger, "original", nothing),
    "late result lost": ("side_effects", TOO_SLOW, ledger, "late_note", lambda *_: "Nothing."),
    "outcome not reported": ("side_effects", LEAVE, tool_bridge.ToolBridge, "finished", nothing),
    "no retry": (
        "dead_air",
        Scenario(answers=(Answer(words=0, end="failed"),), steps=(Step("note", wait=30),)),
        responses.ResponseTracker,
        "record_failure",
        nothing,
    ),
    "no waiting sound": ("dead_air", OUTAGE, waiting.WaitingSound, "_is_owed", nothing),
    "deafness not noticed": ("unanswered", DEAF, ignored_speech.IgnoredSpeechDetector, "suspects", False),
    "cough ends the answer": ("unanswered", COUGH, false_interruptions.FalseInterruptions, "remember", nothing),
    "no closing tone": (
        "silent_hang_up",
        Scenario(steps=(Step("lose_account", wait=6.0),)),
        steering.Steering,
        "_had_last_words",
        lambda self: True,
    ),
    "keys not held": ("keypad", TYPE_AHEAD, key_input.KeyInput, "_held_until", lambda self: 0.0),
    "stated wait ignored": ("retries", OUTAGE, recovery.Recovery, "failed", ignoring_waits),
    "gives up early": ("ending", OUTAGE, recovery.Recovery, "failed", lambda *_, **__: recovery.Step.GIVE_UP),
    "oldest entries shed": (
        "seeds",
        Scenario(long_history=True, steps=(Step("drop", wait=1.0),)),
        history,
        "fit_history",
        lambda entries, *_: Fitted(tuple(entries[-128:]), 0),
    ),
    "hang-up forgotten": (
        "closing",
        Scenario(steps=(Step("transfer_fails"), Step("hang_up"), Step("note", wait=60))),
        state.ConversationState,
        "request_hang_up",
        lambda *_: False,
    ),
    "turn starts twice": ("event_order", BARGE_IN, turn_taking, "CallerStopped", lambda: CallerStarted(False)),
    "commits twice": ("refusals", Scenario(turns="manual"), RealtimeCodec, "encode", sending(CommitTurn, 2)),
    "no pacing": ("bounds", BARGE_IN, pump, "_LEAD", 5.0),
    "task left": ("leftovers", Scenario(), ScriptedCaller, "aclose", close_and_linger),
    "crash": ("ending", Scenario(), agent_speech.AgentSpeech, "add_text", lambda *_: 1 / 0),
    "deadline spins": ("spin", Scenario(), steering.Steering, "deadline", lambda self, now: now),
}


@pytest.mark.parametrize("name", BREAKAGES)
def test_a_broken_engine_is_caught(name, monkeypatch):
    check, scenario, *breakage = BREAKAGES[name]
    check_scenario(scenario, HOST)

    monkeypatch.setattr(*breakage)
    with pytest.raises(BrokenPromise) as broken:
        check_scenario(scenario, HOST)

    assert check in broken.value.findings


def test_a_scenario_prints_as_the_code_that_makes_it():
    scenario = attrs.evolve(REPEAT, services=("gemini",), seed=7)

    assert eval(repr(scenario)) == scenario


def test_the_seed_alone_decides_how_a_race_goes():
    race = Scenario(steps=(Step("refuse_connects", after="response"), Step("type"), Step("hand_off")))

    def trace(seed):
        call = check_scenario(attrs.evolve(race, seed=seed), HOST)
        return repr([(wire.session.opened_at, wire.session.received) for wire in call.wires])

    traces = [trace(seed) for seed in range(3)]
    assert traces == [trace(seed) for seed in range(3)]
    assert len(set(traces)) == 3
