"""Deciding which of a model's calls may run: ids, arguments, a turn's budgets and repeats."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Literal

import attrs

from brisvox._containers import BoundedDict
from brisvox._types.tools import Tool, ToolCall, ToolLimits
from brisvox.errors import ToolError
from brisvox.tools import _results as results
from brisvox.tools._arguments import fingerprint
from brisvox.tools._job import Job, Work
from brisvox.tools._ledger import Effect, Ledger
from brisvox.tools._stopwatch import Stopwatch

FollowUp = Literal["reply", "reply_without_tools", "nothing", "stuck"]
"""What the model should do once it has a round's answers."""
MAX_IDS = 1024
_MALFORMED = ("unknown_tool", "arguments_too_large", "invalid_arguments")


@attrs.define
class CallIds:
    """The session's latest call ids, and the admitted calls whose response has not ended."""

    _seen: dict[str, None] = attrs.Factory(lambda: BoundedDict(MAX_IDS))
    _waiting: list[ToolCall] = attrs.Factory(list)

    def admit(self, call: ToolCall) -> bool:
        if call.call_id in self._seen or len(self._waiting) >= MAX_IDS:
            return False
        self._seen[call.call_id] = None
        self._waiting.append(call)
        return True

    def claim(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        """Those of ``calls`` that were still waiting. Each is handed out once."""
        claimed = []
        for call in calls:
            if call in self._waiting:
                self._waiting.remove(call)
                claimed.append(call)
        return claimed

    def abandon(self, call_ids: Collection[str] | None = None) -> list[ToolCall]:
        """Claim the calls with these ids, or all."""
        return self.claim([call for call in self._waiting if call_ids is None or call.call_id in call_ids])

    def new_session(self) -> None:
        self._seen.clear()


@attrs.define
class TurnBudget:
    """One caller turn's use of tools, which is bounded so that a looping model cannot leave the caller in silence."""

    _limits: ToolLimits
    _rounds: int = 0
    _malformed_rounds: int = 0
    _warning: Literal["none", "waiting", "taken"] = "none"

    @property
    def _exhausted(self) -> str:
        if self._malformed_rounds > self._limits.malformed_rounds:
            return "budget_exhausted"
        return "tool_round_limit" if self._rounds > self._limits.rounds_per_turn else ""

    def screen(
        self, jobs: Sequence[Job], tools: Mapping[str, Tool], ledger: Ledger, blocked: Callable[[str, float], None]
    ) -> None:
        """Give each job of one response its work, or else its result. ``blocked`` is told of a slow validator."""
        allowed = self._limits.calls_per_response
        self._rounds += bool(jobs)
        for job in jobs[allowed:]:
            job.refuse("too_many_calls", f"Only the first {allowed} calls of a response are run.")
        if not self._exhausted:
            for job in jobs[:allowed]:
                with Stopwatch(partial(blocked, f"checking the arguments of the tool {job.call.name}")).step():
                    _prepare(job, tools, self._limits)
            self._malformed_rounds += any(job.result and job.result.error in _MALFORMED for job in jobs)
        if self._exhausted:
            for job in jobs:
                job.refuse(self._exhausted, results.NO_MORE_TOOLS)
        for number, job in enumerate(jobs):
            if job.effect:
                _record_effect(job, job.effect, ledger, jobs[:number], repeatable=tools[job.call.name].repeatable)

    def after_round(self) -> FollowUp:
        if not self._exhausted:
            return "reply"
        if self._warning != "none":
            return "stuck"
        self._warning = "waiting"
        return "reply_without_tools"

    def take_notes(self) -> list[str]:
        if self._warning != "waiting":
            return []
        self._warning = "taken"
        return [results.NO_MORE_TOOLS]


def _prepare(job: Job, tools: Mapping[str, Tool], limits: ToolLimits) -> None:
    call = job.call
    size = limits.argument_size
    if (tool := tools.get(call.name)) is None:
        job.refuse("unknown_tool", f"There is no such tool. The tools are: {', '.join(tools) or 'none'}.")
    elif len(call.arguments[: size + 1].encode(errors="replace")) > size:
        job.refuse("arguments_too_large", f"The arguments are over {size} bytes. Send less.")
    else:
        try:
            run = tool.bind(call.arguments)
            effect = None if tool.read_only else Effect(call, fingerprint(tool.spec, call.arguments), job.key)
        except ToolError as error:
            job.refuse("invalid_arguments", str(error))
        except BaseException as error:  # noqa: BLE001 - building the arguments runs the application's validators
            job.fail(error)
        else:
            job.accept(Work(run, tool.timeout or limits.timeout, effect))


def _record_effect(job: Job, effect: Effect, ledger: Ledger, before: Sequence[Job], *, repeatable: bool) -> None:
    """``before`` are the jobs that come before this one in its response."""
    twins = {each.effect: each for each in before if each.effect and each.effect.fingerprint == effect.fingerprint}
    if twins and not repeatable:
        job.answer_like(next(iter(twins.values())))
    elif original := ledger.original(effect.fingerprint, job.at, repeatable=repeatable, besides=twins):
        job.answer_as_repeat(original, ledger.since(original))
    elif ledger.full:
        job.refuse("too_many_calls", "Too many actions are under way. Wait for their results.")
    else:
        if key := ledger.retry_key(effect.fingerprint):
            effect = attrs.evolve(effect, key=key)
            job.retry(effect)
        ledger.add(effect)
