"""Where the caller's keypad digits go. Each group goes to one place: a collection, or else the application.

Callers type ahead. So while a collection may be about to begin, keys are *held*: nobody is told of them yet.
"""

from collections.abc import Callable
from math import inf

import attrs

from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.keypad import DigitGroups
from brisvox._call.conversation.presence import Presence
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responses import ResponseTracker
from brisvox._call.conversation.state import ConversationState
from brisvox._call.inputs import Input, KeysInterrupt, TextTyped
from brisvox._call.requests import Collection
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.event_log import EventLog
from brisvox._call.shared.reporter import Reporter
from brisvox._types.events import DigitsPressed, ToolFinished
from brisvox.tools._runner import ToolRunner

_APPLICATION_TIME = 0.2  # for the application to begin collecting, once its prompt has played
_LONGEST_SPEECH = 10.0  # for which keys are held
_TONE_TAIL = 1.0  # a key can be reported before its tone has ended


@attrs.define(kw_only=True, eq=False, repr=False)
class KeyInput:
    _state: ConversationState
    _activity: Activity
    _digits: DigitGroups
    _presence: Presence
    _prompts: PromptQueue
    _responses: ResponseTracker
    _runner: ToolRunner
    _agent: CurrentAgent
    _events: EventLog
    _reporter: Reporter
    _post: Callable[[Input], None]

    hide_tones_until: float = attrs.field(init=False, default=-inf)
    """Until when a key might be part of a secret. It is read for every frame."""
    _awaited_until: float = attrs.field(init=False, default=-inf)
    """When the application last stopped waiting for a prompt. ``inf`` while it waits."""

    def press(self, key: str, now: float) -> None:
        self._presence.confirm()
        if not self._digits.press(key, now):
            self._reporter.count("keys_dropped")

    def start_collecting(self, collection: Collection, now: float) -> None:
        self._digits.start_collecting(collection, now)
        self.hide_tones_until = inf

    def stop_collecting(self, collection: Collection) -> None:
        self._digits.stop_collecting(collection)

    def tool_finished(self, event: ToolFinished, now: float) -> None:
        self._digits.tool_finished(cancelled=event.record.outcome == "cancelled", now=now)

    def pass_on_the_rest(self, now: float) -> None:
        """For a caller who presses a key and hangs up. What a prompt or a running tool may have asked for is secret."""
        prompted = self._prompts.awaited or now < self._awaited_until + _APPLICATION_TIME
        is_secret = self._digits.claimed or prompted or self._runner.busy
        while self._digits.has_keys and not is_secret:
            group = self._digits.take_group(self._agent.keypad)
            if now >= self._held_until():
                self._pass_on(group, now)
            elif group:  # the model might yet have asked for it, so it stays out of the report
                self._reporter.emit(DigitsPressed(group))
        self._reporter.count("keys_dropped", self._digits.count)

    def call_ended(self) -> None:
        self._digits.close()

    def advance(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        self._awaited_until = inf if self._prompts.awaited else min(self._awaited_until, now)
        if self._digits.claimed or self._prompts.awaited or self._tool_may_collect() or self._agent.reads_keypad:
            self.hide_tones_until = inf
        elif self.hide_tones_until == inf:
            self.hide_tones_until = now + _TONE_TAIL
        if now < self._group_due():
            return False
        if self._digits.claimed or now >= self._held_until():
            self._pass_on(self._digits.take_group(self._agent.keypad), now)
            return True
        if self._should_stop_prompt():
            self._post(KeysInterrupt())
            return True
        return False

    def deadline(self, now: float) -> float:
        due = self._group_due()
        return due if due > now else self._held_until()

    def _group_due(self) -> float:
        if not (self._digits.has_keys or self._digits.claimed):
            return inf
        return self._digits.group_due(self._agent.keypad, self._state.spoke_until if self._state.caller_quiet else inf)

    def _tool_may_collect(self) -> bool:
        return self._agent.has_tools and (self._responses.wanted or self._runner.busy)

    def _held_until(self) -> float:
        if self._prompts.awaited or self._tool_may_collect():
            return inf
        if self._agent.has_tools and not self._state.caller_quiet:
            return self._state.speaking_since + _LONGEST_SPEECH
        return self._awaited_until + _APPLICATION_TIME

    def _should_stop_prompt(self) -> bool:
        """Keys for the model interrupt, unless that would also cancel the tool call that is about to collect them."""
        may_interrupt = self._agent.keypad.to_model and not self._activity.muted
        return may_interrupt and self._prompts.under_way and self._prompts.awaited and not self._tool_may_collect()

    def _pass_on(self, group: str, now: float) -> None:
        """A group that nobody collected."""
        if not group:
            return
        self._reporter.emit(DigitsPressed(group))
        if self._agent.keypad.in_report:
            self._reporter.add_digits(group)
        if self._agent.keypad.to_model:
            self._post(TextTyped(f"[keypad] {group}"))
        elif not self._events.has_had_reader:  # then it has reached nobody, and a tool may yet ask for it
            self._digits.keep_spare(group, now)
