"""Faults that the tests must notice, each as one replacement in the source."""

from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent.parent
BARGE_IN = "tests/call/test_barge_in.py", "tests/call/test_playout.py", "tests/call/test_audio_path.py"
RECOVERY = "tests/call/test_recovery.py", "tests/call/test_rotation.py"
CONTROL = "tests/call/test_control.py", "tests/call/test_lifetime.py"
TOOLS = ("tests/tools",)


class Mutant(NamedTuple):
    name: str
    tests: tuple[str, ...]
    file: str
    old: str
    new: str = "pass"

    def apply(self, source):
        assert source.count(self.old) == 1, f"the mutant '{self.name}' no longer fits {self.file}"
        return source.replace(self.old, self.new)


MUTANTS = [
    # Barge-in and playout
    Mutant(
        "no truncation is sent",
        BARGE_IN,
        "_call/audio_out/agent_speech.py",
        "self._serving.send(Truncate(utterance.item_id, utterance.heard or 0.0, text))",
    ),
    Mutant(
        "stale audio is played",
        BARGE_IN,
        "_call/conversation/turn_taking.py",
        "now, wanted=False)",
        "now, wanted=True)",
    ),
    Mutant(
        "a turn ends before its audio has played",
        BARGE_IN,
        "_call/audio_out/pump.py",
        "return bool(self._sending or self._draining)",
        "return bool(self._sending)",
    ),
    Mutant("the line is not cleared", BARGE_IN, "_call/audio_out/pump.py", "self._transport.clear()"),
    Mutant(
        "speech does not interrupt",
        BARGE_IN,
        "_call/conversation/turn_taking.py",
        "self.interrupt(now, cancel=not server_vad)",
    ),
    Mutant("queued audio is kept at a barge-in", BARGE_IN, "_call/audio_out/pump.py", "self._sending.clear()"),
    Mutant("flushed marks count as heard", BARGE_IN, "_call/audio_out/playout.py", "self._marks.clear()"),
    Mutant(
        "marks do not re-anchor",
        BARGE_IN,
        "_call/audio_out/playout.py",
        "self.delay = max(0.0, now - point.ideal_time)",
    ),
    Mutant(
        "unheard words are kept",
        BARGE_IN,
        "_call/audio_out/agent_speech.py",
        "text, unheard = split_heard(text, heard, utterance.generated, whole=utterance.whole)",
    ),
    Mutant(
        "truncation counts from the call's start",
        BARGE_IN,
        "_call/audio_out/pump.py",
        "position - utterance.start",
        "position",
    ),
    Mutant("the resampler's tail is lost", BARGE_IN, "_call/audio_out/pump.py", "audio += self._converter.flush()"),
    Mutant("a commit overtakes its audio", BARGE_IN, "_call/audio_in/uplink.py", "self._flush(force=True)"),
    Mutant(
        "a change of level is batched",
        BARGE_IN,
        "_call/audio_in/uplink.py",
        "steady and self._load.busy",
        "self._load.busy",
    ),
    # Tools
    Mutant(
        "an interrupted round asks for a response",
        TOOLS,
        "tools/_runner.py",
        "if ready.jobs and not ready.interrupted else",
        "if ready.jobs else",
    ),
    Mutant(
        "a tool's result gets no response",
        TOOLS,
        "_call/conversation/tool_bridge.py",
        'self._responses.owe(Want(tools=then == "reply"))',
    ),
    Mutant("a repeated call id runs again", TOOLS, "tools/_admission.py", "call.call_id in self._seen or ", ""),
    Mutant("orphans are forgotten", TOOLS, "tools/_ledger.py", "self.orphaned_at = now\n", "pass\n"),
    Mutant(
        "any later reply settles an orphan",
        TOOLS,
        "tools/_ledger.py",
        "if effect.in_this_turn and effect.d",
        "if effect.d",
    ),
    Mutant("a barge-in cancels side effects", TOOLS, "tools/_runner.py", "if not job.effect:", "if True:"),
    Mutant("a late result is told twice", TOOLS, "tools/_ledger.py", "effect.delivery = Delivery.TOLD"),
    Mutant("a cancelled response's calls run", TOOLS, "_call/conversation/turn_taking.py", "run=completed", "run=True"),
    Mutant("a hang-up gives no grace", TOOLS, "tools/_runner.py", " + self._turn.limits.grace", ""),
    # Recovery
    Mutant("a new session gets no history", RECOVERY, "_call/session/manager.py", "self._seed(attempt)"),
    Mutant(
        "the caller's audio is not replayed", RECOVERY, "_call/audio_in/uplink.py", "self._held[:] = self.tape.audio"
    ),
    Mutant(
        "answered speech is replayed", RECOVERY, "_call/audio_in/caller_turns.py", "tape = self._uplink.tape", "return"
    ),
    Mutant(
        "an owed answer is lost with its session",
        RECOVERY,
        "_call/conversation/turn_taking.py",
        "self.responses.owe(want)",
    ),
    Mutant("what settles later is not told", RECOVERY, "_call/session/manager.py", "self._history.session_changed()"),
    Mutant(
        "permanent errors are retried",
        RECOVERY,
        "_call/session/manager.py",
        "if permanent or self._budget",
        "if self._budget",
    ),
    Mutant(
        "connecting restores the budget",
        RECOVERY,
        "_call/session/manager.py",
        "self._rotation_budget.restore()",
        "self._budget.restore()",
    ),
    Mutant(
        "a failed response is not retried",
        RECOVERY,
        "_call/conversation/turn_taking.py",
        "self.responses.retry(want, now)",
    ),
    Mutant(
        "a rotation is never forced", RECOVERY, "_call/session/manager.py", "or now >= current.lifetime.forced_at", ""
    ),
    Mutant("a loud line does not delay a rotation", RECOVERY, "_call/engine.py", "(silent and now", "(now"),
    Mutant("a deaf session is kept", RECOVERY, "_call/engine.py", "self._link.rotate_soon(now)"),
    # Control
    Mutant(
        "a hang-up does not wait",
        CONTROL,
        "_call/conversation/steering.py",
        "if self.idle_since > now and now < ending.deadline:",
        "if False:",
    ),
    Mutant(
        "a protected greeting can be cut", CONTROL, "_call/conversation/steering.py", "or self.speeches.protected", ""
    ),
    Mutant("the line is left open", CONTROL, "_call/engine.py", "await self._transport.aclose()"),
]
