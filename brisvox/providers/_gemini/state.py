"""The states of a Gemini Live session, and every transition between them.

Why there is state
------------------

The engine deals in *responses*: each has an id, a start and an end, can be cancelled, and says which request it
answers. The Live protocol has none of that. It sends one stream of audio, text and tool calls, with three markers:

- ``generationComplete``: the model has stopped generating.
- ``turnComplete``: the *model turn* is over. Gemini holds this back until playback should have ended, so it can come
  after the caller's next turn. On some models, one model turn spans a tool call and the speech after its result.
- ``interrupted``: the output was cut off. Gemini sends this both when the caller speaks and when we send a prompt
  during an answer. Models before 3 may send it for any text.

Gemini also answers a caller's turn or a tool result without being asked, and cannot be told to stop. So we infer the
responses, with six small machines in ``ResponseState``. Each answers one question:

- ``Output``: what do we do with output that arrives now?
- ``Expected``: whose is the next answer that begins?
- ``Interrupter``: who will have caused the next ``interrupted``?
- ``Overlap``: could two answers be on their way?
- ``Latest``: how did the latest response go, and so whose are the words that come after it?
- ``History``: has Gemini certainly read all the text that we sent?

The caller's turns have no ids either and, on some models, no start or end. ``CallerState`` has three machines for them:

- ``Speech``: is the caller speaking, and how do we know?
- ``Boundaries``: will anyone tell us where their turns start and end?
- ``Transcript``: to which turn does the next fragment of transcript belong?

How it runs
-----------

``responses.py`` and ``caller.py`` take each message or command, read the states to see which event it amounts to, queue
the engine's signals, and call ``apply``. That moves every machine by its table, and is the only way that a state
changes. A machine whose table has no entry for the event and its state stays where it is: messages cross on the
network, so no order of events is an error.

An ordinary exchange goes like this:

    message or command    events                          Output      Expected
    (the session opens)                                   IDLE        NOTHING
    the caller stops      CALLER_STOPPED                  IDLE        AUTOMATIC
    the first audio       RESPONSE_OPENED, ANSWER_BEGAN   STREAMING   NOTHING
    generationComplete    GENERATION_ENDED                ENDED       NOTHING
    turnComplete          MODEL_TURN_ENDED, SETTLED       IDLE        NOTHING

The hard case
-------------

The engine cancels an answer that has not begun, and asks for another. Our prompt *crosses* the first answer: either may
reach the other side first, or the first answer may never come. We cannot tell which, so the next output is taken as
the answer to the prompt (``UNCERTAIN_ANSWER_BEGAN``). If it was really the cancelled answer, our prompt interrupts it.
That ``interrupted`` is not a barge-in, and the answer to the prompt is still to come (``WRONG_ANSWER_INTERRUPTED``).
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import TypeVar

E = TypeVar("E", bound=Enum)
S = TypeVar("S", bound=Enum)


def _always(target: S) -> dict[S, S]:
    """A transition to ``target`` from every state of its machine."""
    return dict.fromkeys(type(target), target)


def _move(table: Mapping[E, Mapping[S, S]], state: S, event: E) -> S:
    return table.get(event, {}).get(state, state)


class Event(Enum):
    """What moves a ``ResponseState``."""

    # What the engine did.
    REQUEST_JOINED = auto()  # it asked for a response when Gemini was about to give one anyway
    PROMPT_SENT = auto()  # it asked for a response, so we sent text that makes the model speak
    PROMPT_CROSSED = auto()  # the same, while an unwanted answer may be on its way
    TEXT_SENT = auto()  # it added to the history
    TEXT_SENT_OVER_ANSWER = auto()  # that text may cut off an answer which is due or under way
    CALLER_TYPED = auto()  # it added a typed message from the caller
    TOOLS_ANSWERED = auto()
    CANCELLED = auto()
    RESPONSE_DROPPED = auto()  # the cancel ended a response that had started

    # What the caller did.
    CALLER_STARTED = auto()
    CALLER_STOPPED = auto()
    CALLER_CROSSED = auto()  # they stopped while an earlier answer was still due
    BARGED_IN = auto()  # an ``interrupted`` was their doing

    # What Gemini did.
    RESPONSE_OPENED = auto()  # it sent output for which we started a response
    ANSWER_BEGAN = auto()  # that response is the answer that was expected, if one was
    UNCERTAIN_ANSWER_BEGAN = auto()  # that response is either the requested answer, or one that the request crossed
    UNWANTED_ANSWER_BEGAN = auto()
    AUDIO_BEGAN = auto()  # it sent a response's first audio
    ANSWER_WAS_EMPTY = auto()  # it ended a model turn in place of an answer
    ANSWER_WAS_UNSPOKEN = auto()  # it ended a model turn that had words and no audio
    GENERATION_ENDED = auto()  # it stopped generating, but the model turn goes on
    INTERRUPTED = auto()
    WRONG_ANSWER_INTERRUPTED = auto()  # our prompt cut off the answer that it had crossed
    MODEL_TURN_PAUSED = auto()  # it sent ``turnComplete``, but has more to send for the same prompt
    MODEL_TURN_ENDED = auto()
    SETTLED = auto()  # it sent ``turnComplete``, and no answer is expected


class Output(Enum):
    IDLE = auto()  # no model turn is under way
    STREAMING = auto()  # a response is open, and output belongs to it
    DISCARDING = auto()  # Gemini is still generating an answer that the engine cancelled
    ENDED = auto()  # the response is over, but its ``turnComplete`` has not come


_OUTPUT = {
    Event.RESPONSE_OPENED: _always(Output.STREAMING),
    Event.CANCELLED: {Output.STREAMING: Output.DISCARDING},
    Event.UNWANTED_ANSWER_BEGAN: {Output.IDLE: Output.DISCARDING, Output.ENDED: Output.DISCARDING},
    Event.GENERATION_ENDED: {Output.STREAMING: Output.ENDED, Output.DISCARDING: Output.ENDED},
    Event.INTERRUPTED: _always(Output.ENDED),  # a ``turnComplete`` follows every interruption
    Event.MODEL_TURN_PAUSED: {Output.STREAMING: Output.ENDED, Output.DISCARDING: Output.ENDED},
    Event.MODEL_TURN_ENDED: _always(Output.IDLE),
}


class Expected(Enum):
    NOTHING = auto()
    AUTOMATIC = auto()  # an answer is due that no request is waiting for
    REQUESTED = auto()  # an answer is due, and will carry the id of the engine's request
    UNWANTED = auto()  # an answer was due, but was cancelled or overtaken before it began


_EXPECTED = {
    Event.REQUEST_JOINED: {Expected.AUTOMATIC: Expected.REQUESTED},
    Event.PROMPT_SENT: {Expected.NOTHING: Expected.REQUESTED},
    Event.PROMPT_CROSSED: {Expected.UNWANTED: Expected.REQUESTED},
    Event.CALLER_TYPED: {Expected.AUTOMATIC: Expected.UNWANTED},  # that answer takes no account of the message
    Event.TOOLS_ANSWERED: {Expected.NOTHING: Expected.AUTOMATIC, Expected.UNWANTED: Expected.AUTOMATIC},
    Event.CANCELLED: {Expected.AUTOMATIC: Expected.UNWANTED, Expected.REQUESTED: Expected.UNWANTED},
    Event.CALLER_STOPPED: _always(Expected.AUTOMATIC),
    Event.CALLER_CROSSED: _always(Expected.AUTOMATIC),
    Event.BARGED_IN: _always(Expected.NOTHING),
    Event.ANSWER_BEGAN: _always(Expected.NOTHING),
    Event.UNCERTAIN_ANSWER_BEGAN: {Expected.REQUESTED: Expected.NOTHING},
    Event.UNWANTED_ANSWER_BEGAN: {Expected.UNWANTED: Expected.NOTHING},
    Event.ANSWER_WAS_EMPTY: {Expected.UNWANTED: Expected.NOTHING},
    Event.WRONG_ANSWER_INTERRUPTED: {Expected.NOTHING: Expected.AUTOMATIC},
}


class Interrupter(Enum):
    CALLER = auto()  # the next ``interrupted`` is a barge-in
    OUR_TEXT = auto()  # we sent text that may cut off an answer, so the next one is not
    NOBODY = auto()  # the model turn has been cut off already, so another is a repeat


_INTERRUPTER = {
    Event.PROMPT_SENT: _always(Interrupter.OUR_TEXT),
    Event.PROMPT_CROSSED: _always(Interrupter.OUR_TEXT),
    Event.TEXT_SENT_OVER_ANSWER: _always(Interrupter.OUR_TEXT),
    Event.UNCERTAIN_ANSWER_BEGAN: _always(Interrupter.OUR_TEXT),
    Event.CALLER_STARTED: _always(Interrupter.CALLER),
    Event.ANSWER_BEGAN: _always(Interrupter.CALLER),
    Event.INTERRUPTED: _always(Interrupter.NOBODY),
    Event.UNWANTED_ANSWER_BEGAN: {Interrupter.NOBODY: Interrupter.CALLER},
    Event.MODEL_TURN_ENDED: {Interrupter.NOBODY: Interrupter.CALLER},
    Event.SETTLED: _always(Interrupter.CALLER),
}


class Overlap(Enum):
    NONE = auto()
    POSSIBLE = auto()  # a prompt or a caller's turn crossed an earlier answer, so both answers may come


_OVERLAP = {
    Event.PROMPT_CROSSED: _always(Overlap.POSSIBLE),
    Event.CALLER_CROSSED: _always(Overlap.POSSIBLE),
    Event.CALLER_STARTED: _always(Overlap.NONE),
    Event.CALLER_STOPPED: _always(Overlap.NONE),
    Event.INTERRUPTED: _always(Overlap.NONE),
    Event.SETTLED: _always(Overlap.NONE),
}


class Latest(Enum):
    SILENT = auto()  # it had no audio, or its model turn is over, so words that come now lead the next answer
    SPOKEN = auto()  # it had audio, which words may still trail
    DROPPED = auto()  # it was cancelled or cut off unheard, and words that trail it go with it
    UNSPOKEN = auto()  # it had words and no audio, and nothing has happened since


_LATEST = {
    Event.RESPONSE_OPENED: _always(Latest.SILENT),
    Event.AUDIO_BEGAN: _always(Latest.SPOKEN),
    Event.RESPONSE_DROPPED: _always(Latest.DROPPED),
    Event.UNWANTED_ANSWER_BEGAN: {Latest.SILENT: Latest.DROPPED, Latest.UNSPOKEN: Latest.DROPPED},
    Event.INTERRUPTED: {Latest.SILENT: Latest.DROPPED, Latest.UNSPOKEN: Latest.DROPPED},
    Event.ANSWER_WAS_UNSPOKEN: _always(Latest.UNSPOKEN),
    Event.CALLER_STARTED: {Latest.UNSPOKEN: Latest.SILENT},
    Event.CALLER_TYPED: {Latest.UNSPOKEN: Latest.SILENT},
    Event.MODEL_TURN_PAUSED: {Latest.SPOKEN: Latest.SILENT},
    Event.MODEL_TURN_ENDED: {Latest.SPOKEN: Latest.SILENT, Latest.DROPPED: Latest.SILENT},
}


class History(Enum):
    READ = auto()
    UNCONFIRMED = auto()  # no answer has begun since we sent text, so a resumption handle may be from before that text


_HISTORY = {
    Event.TEXT_SENT: _always(History.UNCONFIRMED),
    Event.ANSWER_BEGAN: _always(History.READ),
}


class ResponseState:
    """Where the model's side of the session stands. Read the fields freely; only ``apply`` writes them."""

    def __init__(self) -> None:
        self.output = Output.IDLE
        self.expected = Expected.NOTHING
        self.interrupter = Interrupter.CALLER
        self.overlap = Overlap.NONE
        self.latest = Latest.SILENT
        self.history = History.READ

    @property
    def answer_due(self) -> bool:
        """An answer that the engine wants has yet to begin."""
        return self.expected in (Expected.AUTOMATIC, Expected.REQUESTED)

    @property
    def in_model_turn(self) -> bool:
        """Gemini owes a ``turnComplete`` for what it has already sent."""
        return self.output is not Output.IDLE

    def apply(self, event: Event) -> None:
        self.output = _move(_OUTPUT, self.output, event)
        self.expected = _move(_EXPECTED, self.expected, event)
        self.interrupter = _move(_INTERRUPTER, self.interrupter, event)
        self.overlap = _move(_OVERLAP, self.overlap, event)
        self.latest = _move(_LATEST, self.latest, event)
        self.history = _move(_HISTORY, self.history, event)


class CallerEvent(Enum):
    """What moves a ``CallerState``."""

    START_REPORTED = auto()  # by Gemini's ``voiceActivity``, or by the engine's ``StartTurn``
    START_INFERRED = auto()  # from an ``interrupted``
    COMMITTED = auto()  # the turn ended, and was given an id
    TRANSCRIPT_FINISHED = auto()
    TRANSCRIPT_CLOSED = auto()


class Speech(Enum):
    QUIET = auto()
    REPORTED = auto()  # we were told that the caller began, and will be told when they stop
    INFERRED = auto()  # we inferred that they began, and must infer that they stopped


_SPEECH = {
    CallerEvent.START_REPORTED: _always(Speech.REPORTED),
    CallerEvent.START_INFERRED: {Speech.QUIET: Speech.INFERRED},
    CallerEvent.COMMITTED: _always(Speech.QUIET),
}


class Boundaries(Enum):
    INFERRED = auto()  # no start has been reported, so this may be a model that reports none
    REPORTED = auto()


_BOUNDARIES = {CallerEvent.START_REPORTED: {Boundaries.INFERRED: Boundaries.REPORTED}}


class Transcript(Enum):
    WAITING = auto()  # fragments are kept for a turn that is not committed yet
    PARTIAL = auto()  # fragments belong to the latest committed turn
    FINAL = auto()  # that turn's text should be whole, but a late fragment is still added to it


_TRANSCRIPT = {
    CallerEvent.COMMITTED: _always(Transcript.PARTIAL),
    CallerEvent.TRANSCRIPT_FINISHED: {Transcript.PARTIAL: Transcript.FINAL},
    CallerEvent.TRANSCRIPT_CLOSED: _always(Transcript.WAITING),
}


class CallerState:
    """Where the caller's side of the session stands. Read the fields freely; only ``apply`` writes them."""

    def __init__(self, boundaries: Boundaries) -> None:
        self.speech = Speech.QUIET
        self.boundaries = boundaries
        self.transcript = Transcript.WAITING

    def apply(self, event: CallerEvent) -> None:
        self.speech = _move(_SPEECH, self.speech, event)
        self.boundaries = _move(_BOUNDARIES, self.boundaries, event)
        self.transcript = _move(_TRANSCRIPT, self.transcript, event)
