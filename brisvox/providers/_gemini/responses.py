"""Finds responses in the Live protocol's stream of output, which has no ids, no start and no way to cancel.

The service's *turn* is not our response. A turn outlasts its audio, because ``turnComplete`` is held back until
playback should be over, and on some models it spans a tool call and the speech after the answer.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto

from brisvox._types import signals
from brisvox._types.signals import ResponseStatus
from brisvox._types.tools import ToolCall
from brisvox.providers._gemini.caller import MAX_TEXT, CallerTurns


class _Next(Enum):
    """What we expect of the next output that belongs to no open response."""

    NOTHING = auto()
    ANSWER = auto()  # to a caller's turn, tool answers or our prompt
    UNWANTED = auto()  # that answer was cancelled before it began


class Responses:
    def __init__(self, emit: Callable[[signals.Signal], None], caller: CallerTurns) -> None:
        self._emit, self._caller = emit, caller
        self._count = 0
        self._open: str | None = None
        self._spoke: str | None = None  # the latest response, if it had audio: a trailing transcript is its own
        self._early_text = ""
        self._next = _Next.NOTHING
        self._request: int | None = None
        self._dropping = False  # the service is still generating a response that we cancelled
        self._in_turn = False  # a turnComplete is owed for output that we have seen
        self._provoked = False  # an interruption now is the work of our own text
        self._crossed = False  # a prompt or a turn crossed an answer that was on its way, so two may come

    @property
    def active(self) -> bool:
        return self._open is not None

    # What we did.

    def claim(self, request_id: int) -> bool:
        """The next response is this request's. True if it will come by itself; if not, a prompt must follow."""
        self._forget_stray_text()
        coming = self._next is _Next.ANSWER and self._request is None
        self._crossed |= self._next is _Next.UNWANTED
        self._next, self._request = _Next.ANSWER, request_id
        self._provoked |= not coming
        if self._caller.speaking:  # the engine has stopped waiting to hear that they finished
            self._caller.commit()
        return coming

    def cancel(self) -> None:
        if self._open:
            self._end("cancelled")
            self._dropping, self._spoke = True, None
        if self._next is _Next.ANSWER:
            self._next, self._request, self._early_text = _Next.UNWANTED, None, ""

    def content_sent(self, *, typed: bool) -> None:
        self._provoked |= self._in_turn or self._next is not _Next.NOTHING
        if typed and self._next is _Next.ANSWER and self._request is None:
            self._next = _Next.UNWANTED  # the answer that is on its way does not cover this

    def tools_answered(self) -> None:
        self._next = _Next.ANSWER

    # What the caller did.

    def caller_started(self) -> None:
        self._forget_stray_text()
        self._provoked = self._crossed = False
        self._caller.started()

    def caller_finished(self) -> None:
        self._crossed = self._next is _Next.ANSWER
        self._give_up_request()
        self._caller.commit()
        self._next = _Next.ANSWER

    def caller_transcribed(self, fragment: str, *, finished: bool) -> None:
        self._caller.transcribed(fragment)
        if finished:
            if self._caller.uncommitted and not self._open:
                self.caller_finished()
            self._caller.finish()

    # What the service did.

    def audio(self, audio: bytes) -> None:
        if self._open or self._admit():
            response = self._spoke = self._open or self._start()
            self._emit(signals.AgentAudio(response, _item(response), audio))

    def text(self, text: str) -> None:
        if self._open:
            self._say(self._open, text)
        elif self._dropping or (self._next is _Next.UNWANTED and not self._caller.uncommitted):
            pass
        elif self._spoke and self._next is _Next.NOTHING and self._in_turn:
            self._say(self._spoke, text)
        else:  # it trails the last audio or leads the next: what follows will tell
            self._early_text = (self._early_text + text)[:MAX_TEXT]

    def tools_called(self, calls: Iterable[ToolCall]) -> None:
        # Even in a cancelled response the engine must see the calls: one left unanswered stalls the session for good.
        wanted = bool(self._open) or self._admit()
        response = self._open or (self._start() if wanted else self._announce(None))
        for call in calls:
            self._emit(signals.ToolCalled(response, call))
        self._end("completed" if wanted else "cancelled")
        self._dropping = False

    def generation_complete(self) -> None:
        self._end("completed")
        self._dropping = False

    def interrupted(self) -> None:
        self._settle_early_text()
        if not self._provoked:
            self._caller.interrupted()
            if self._caller.speaking or self._caller.uncommitted:
                self._give_up_request()
                self._next = _Next.NOTHING
        elif self._crossed and self._next is _Next.NOTHING:
            self._next = _Next.ANSWER  # so that was the cancelled one, and ours is still to come
        self._end("cancelled")
        self._dropping, self._in_turn, self._provoked, self._crossed = False, True, False, False

    def turn_complete(self, status: ResponseStatus, reason: str, *, more: bool, tools_pending: bool) -> None:
        """``more``: the service says that it has not finished with the prompt."""
        awaited = (self._next is _Next.ANSWER or self._caller.uncommitted) and not self._caller.speaking
        own_end = status != "completed" or not (self._in_turn or more)  # and not the held-back end of earlier output
        if awaited and own_end and not self._open and not self._dropping:
            self._start()
        elif own_end and self._next is _Next.UNWANTED:
            self._next = _Next.NOTHING
        if reason and not self._open:
            self._emit(signals.ProviderWarning(reason))
        self._end(status, reason)
        if self._in_turn:
            self._settle_early_text()
        self._dropping = False
        self._in_turn &= more
        if self._next is _Next.NOTHING:
            self._provoked = self._crossed = False
            if not (self._caller.bounded or tools_pending or more):
                self._caller.close()

    def _admit(self) -> bool:
        """Whether output that belongs to no open response may open one."""
        if self._next is _Next.UNWANTED and not self._dropping and not self._caller.uncommitted:
            self._next, self._dropping, self._in_turn = _Next.NOTHING, True, True
        return not self._dropping

    def _start(self) -> str:
        unexplained = self._next is _Next.NOTHING and not self._in_turn and not self._caller.bounded
        if self._caller.uncommitted or unexplained:  # then it answers a turn whose transcript is yet to come
            self._caller.commit()
        response = self._announce(self._request)
        self._provoked = self._crossed and self._request is not None
        self._next, self._request = _Next.NOTHING, None
        self._say(response, self._early_text)
        self._early_text = ""
        return response

    def _announce(self, request: int | None) -> str:
        self._count += 1
        self._open, self._spoke, self._in_turn = f"response-{self._count}", None, True
        self._emit(signals.ResponseStarted(self._open, request))
        return self._open

    def _end(self, status: ResponseStatus, reason: str = "") -> None:
        if self._open:
            self._caller.finish()
            self._emit(signals.ResponseDone(self._open, status, reason))
            self._open = None

    def _give_up_request(self) -> None:
        """The caller has spoken since we asked, and what comes next answers them."""
        if self._request is not None:
            self._emit(signals.RequestRefused(self._request))
            self._request = None

    def _settle_early_text(self) -> None:
        if self._spoke and self._in_turn:
            self._say(self._spoke, self._early_text)
        self._early_text = ""

    def _forget_stray_text(self) -> None:
        """Text after a turn's end that no audio followed. Added to the last answer, it might never have been heard."""
        if self._next is _Next.NOTHING:
            self._early_text = ""

    def _say(self, response: str, text: str) -> None:
        if text:
            self._emit(signals.AgentText(response, _item(response), text))


def _item(response: str) -> str:
    return response + "-audio"
