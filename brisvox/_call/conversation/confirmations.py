"""In full duplex: whether the caller heard a whole confirmation, and when the tools' turn ends.

Say ``book()`` has run. Speech that then plays to its end proves nothing: it may be "One moment", and a model that is
talked over stops by itself. So a *reply*, which is all that the model says between two turns of the caller's, confirms
only if the provider finds the backend's answer in its words, and the caller made no sound over any of it. Nor may the
caller have spoken since the delegation began, or its answer may be to that, and say nothing of the result.

Those words may come after the caller has begun again. So the tools learn of a turn, and of the confirmation before it,
only when that turn leads to a delegation. An "mm-hm" leads to none.
"""

from math import inf

import attrs

from brisvox._call.audio_in.levels import LevelTracker
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.responses import ResponseTracker
from brisvox._call.conversation.state import ConversationState
from brisvox._containers import BoundedDict
from brisvox.tools._runner import ToolRunner

_MAX_RESPONSES = 16
_TOO_SOON = 0.4  # a caller who begins sooner than this after the last word may have kept the model from going on


@attrs.define(kw_only=True, eq=False, repr=False)
class Confirmations:
    _state: ConversationState
    _responses: ResponseTracker
    _speech: AgentSpeech
    _levels: LevelTracker
    _runner: ToolRunner

    # A reply goes by the number of the turn before it.
    _replies: dict[str, int] = attrs.field(init=False, factory=lambda: BoundedDict(_MAX_RESPONSES))
    _spoiled: dict[int, None] = attrs.field(init=False, factory=lambda: BoundedDict(_MAX_RESPONSES))
    _confirming: int | None = attrs.field(init=False, default=None)
    _playing: int | None = attrs.field(init=False, default=None)
    _playing_since: float = attrs.field(init=False, default=inf)
    _delegated_in_turn: int = attrs.field(init=False, default=-1)
    _called_in_turn: int = attrs.field(init=False, default=-1)
    _tools_turn: int = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._tools_turn = self._state.turn

    def speech_started(self, response_id: str, now: float) -> None:
        if self._playing is not None and not self._responses.take_final_reply():
            self._spoil()
        self._replies[response_id] = self._playing = self._state.turn
        self._playing_since = now
        if not self._state.caller_quiet:
            self._spoil()

    def caller_started(self, now: float) -> None:
        if self._speech.buffered or now < self._speech.ends_at + _TOO_SOON:
            self._spoil()

    def answer_found(self, response_id: str) -> None:
        reply = self._replies.get(response_id)
        self._confirming = reply if reply == self._delegated_in_turn else None

    def forget_answer(self) -> None:
        """There is a result that it was made without."""
        self._confirming = None

    def advance(self) -> None:
        """Call this before any other rule can take the tracker's final reply."""
        if self._runner.has_late_results:
            self.forget_answer()
        if self._playing is None or self._responses.active is not None or self._speech.model_is_playing:
            return
        # The level also shows sound that was too soft or too brief for the provider to report.
        unreported_sound = self._playing == self._state.turn and self._levels.loud_at > self._playing_since
        if not self._responses.take_final_reply() or unreported_sound:
            self._spoil()
        self._playing = None

    def catch_up(self) -> None:
        """Tell the tools what the caller has heard, and then of any turn that they have taken since."""
        if self._confirming not in (None, self._playing, *self._spoiled):
            self._runner.confirm()
        self.forget_answer()
        if self._tools_turn == self._state.turn:
            return
        if self._called_in_turn == self._state.turn:
            # The caller spoke before those tools ran, so this is no later turn, in which they could be superseded.
            self._runner.may_be_asked_again()
        else:
            self._runner.begin_turn(self._state.turn)
        self._tools_turn = self._state.turn

    def delegated(self) -> None:
        self.catch_up()
        self._delegated_in_turn = self._state.turn

    def tools_called(self) -> None:
        self._called_in_turn = self._state.turn

    def _spoil(self) -> None:
        if self._playing is not None:
            self._spoiled[self._playing] = None
