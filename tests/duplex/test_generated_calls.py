"""The long run is the first test with ``BRISVOX_CALLS`` and ``BRISVOX_SEED`` set, and ``-s`` to see the counts."""

import logging
import os
from collections import Counter

import pytest

from brisvox._call.conversation.confirmations import Confirmations
from brisvox._call.conversation.full_duplex import FullDuplex
from brisvox.providers._live.backend import Backend
from brisvox.providers._live.session import DuplexSession
from tests.duplex.generated import run_call
from tests.duplex.oracle import judge

CALLS = int(os.environ.get("BRISVOX_CALLS", "60"))
SEED = int(os.environ.get("BRISVOX_SEED", "0"))


@pytest.fixture(autouse=True)
def no_logs(caplog):
    caplog.set_level(logging.CRITICAL, "brisvox")


@pytest.mark.timeout(120 + CALLS)
def test_generated_calls_keep_every_promise():
    counts = Counter()
    faults = {}
    for seed in range(SEED * 1_000_000, SEED * 1_000_000 + CALLS):
        evidence = run_call(seed)
        counts.update(["calls", *evidence.report.counters, *(step for _, step in evidence.steps)])
        if complaints := judge(evidence):
            faults[seed] = complaints

    print(f"\nseed {SEED}", *(f"{count:7} {name}" for name, count in counts.most_common()), sep="\n")
    assert faults == {}  # run_call(seed) plays one again


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(11060, id="interrupt keeps a turn that has no transcript yet"),
        pytest.param(11459, id="a queued delegation does not supersede a side effect"),
        pytest.param(1002883, id="muting a dead session does not forget what it never heard"),
        pytest.param(1003852, id="speech over a clip in an outage is owed an answer"),
        pytest.param(1015642, id="a replayed turn is not waited for afresh"),
        pytest.param(2009539, id="an answer to a hum during a side effect confirms nothing"),
    ],
)
def test_a_call_that_once_broke_a_promise(seed):
    assert judge(run_call(seed)) == []


def test_a_request_that_crossed_the_models_own_delegation_does_not_fail_the_next():
    evidence = run_call(2007709)

    assert evidence.fakes[1].refusals == ["tool_outputs_missing: a tool call has not been answered"]
    assert "responses_failed" not in evidence.report.counters
    assert evidence.caller.heard[-1].endswith("sold i2 to you")


def confirm_everything(self):
    self._runner.confirm()
    self._runner.begin_turn(self._state.turn)


@pytest.mark.parametrize(
    ("owner", "method", "broken", "check"),
    [
        (Confirmations, "catch_up", confirm_everything, "side_effects"),
        (Backend, "answer", lambda self, answers: None, "ending|answers|dead_air"),
        (FullDuplex, "session_changed", lambda self, now: None, "memory"),
        (DuplexSession, "_bill", lambda self: None, "bill"),
    ],
)
def test_the_oracle_notices_a_broken_engine(monkeypatch, owner, method, broken, check):
    monkeypatch.setattr(owner, method, broken)

    complaints = (complaint for seed in range(200) for complaint in judge(run_call(seed)))

    assert any(complaint.partition(":")[0] in check.split("|") for complaint in complaints)
