"""What a provider session tells the engine. Ids need to be unique only within their session."""

from typing import Literal

import attrs

from brisvox._types.tools import ToolCall
from brisvox._types.usage import Usage


@attrs.define
class SpeechStarted:
    """With server VAD: the caller began to speak. The service stops its active response by itself."""


@attrs.define
class SpeechStopped:
    """With server VAD: the caller finished. The service starts a response by itself, unless one is active."""


@attrs.define
class TurnCommitted:
    """A caller turn took its place in the conversation. It comes before the response to that turn."""

    item_id: str


@attrs.define
class CallerText:
    """The whole transcript so far of a committed turn. It may come late, out of order, or again after ``final``.

    A final text that is empty means that the turn had no words, unless transcription ``failed``.
    """

    item_id: str
    text: str
    final: bool = True
    failed: bool = False


@attrs.define
class CallerTextInDoubt:
    """For a service whose transcripts have no ids: words that came during the next turn, while this one has none.

    They count as this turn's only if the session ends before the next turn is answered or its text is final.
    """

    item_id: str
    text: str


@attrs.define
class ResponseStarted:
    """``request_id`` is that of our ``RequestResponse``, or None if the service began by itself."""

    response_id: str
    request_id: int | None = None


@attrs.define
class RequestRefused:
    """A ``RequestResponse`` was dropped, usually because another response was active."""

    request_id: int


@attrs.define
class AgentAudio:
    """More of an item's audio, in the session's output format, cut anywhere. A response's items may overlap."""

    response_id: str
    item_id: str
    audio: bytes


@attrs.define
class AgentText:
    """More of an item's transcript, to be appended. It may run ahead of the audio, or trail ``ResponseDone``.

    A provider that knows when its words are spoken gives ``ends_at``: the seconds into the item's audio at which this
    text ends. The engine then knows more exactly which words were heard.
    """

    response_id: str
    item_id: str
    text: str
    ends_at: float | None = None


@attrs.define
class AgentTextTimed:
    """The first ``length`` characters of an item's text, which has been sent, end ``seconds`` into its audio."""

    response_id: str
    item_id: str
    length: int
    seconds: float


@attrs.define
class AgentAudioDone:
    """An item's audio is whole. A completed response implies this for all its items."""

    response_id: str
    item_id: str


@attrs.define
class ToolCalled:
    """A whole tool call. It runs when its response completes. Repeats of one call id are ignored."""

    response_id: str
    call: ToolCall


@attrs.define
class ToolCallsWithdrawn:
    """The service no longer wants these calls answered, and ignores answers that were on their way."""

    call_ids: tuple[str, ...]


ResponseStatus = Literal["completed", "cancelled", "incomplete", "failed"]


@attrs.define
class ResponseDone:
    """Generation ended. ``reason`` is the service's code for an abnormal end, never free text.

    ``retry_after`` marks a failure that no new session would mend, such as a rate limit. It is the wait that the
    service asked for, in seconds, or 0 if it named none. The engine keeps the session, and asks again later.
    """

    response_id: str
    status: ResponseStatus = "completed"
    reason: str = ""
    retry_after: float | None = None


@attrs.define
class DelegationStarted:
    """In full duplex: a backend is working on an answer, beside any speech. It serves for a requested response too.

    It is sent again, not as the ``first``, when the backend shows progress or goes on with its tools' answers.
    """

    first: bool = True


@attrs.define
class DelegationCalled:
    """The backend waits for the answers to these calls, which run at once."""

    calls: tuple[ToolCall, ...]


@attrs.define
class DelegationDone:
    """The backend has an answer for the model to speak, unless there is a ``failure``, which is the service's code.

    ``retry_after`` is as in ``ResponseDone``.
    """

    failure: str = ""
    retry_after: float | None = None


@attrs.define
class DelegationSpoken:
    """This response's words are the backend's latest answer, and not a holding phrase. It may trail the response."""

    response_id: str


Delegation = DelegationStarted | DelegationCalled | DelegationDone | DelegationSpoken


@attrs.define
class WaitingFor:
    """A provider with separate stages says which one the caller's answer now waits for. It goes only to the report."""

    stage: Literal["transcription", "model", "voice"]


@attrs.define
class UsageReported:
    """Usage to add to the call's total, under ``model`` if that is not the provider's own."""

    usage: Usage
    model: str = ""


@attrs.define
class SessionEnding:
    """The service will close this session in about ``seconds``."""

    seconds: float


@attrs.define
class ResumptionOffered:
    """A later session that is given ``handle`` as ``SessionConfig.resume`` will know all that this one knows now."""

    handle: str = attrs.field(repr=False)


@attrs.define
class ProviderWarning:
    """Something went wrong that the session survives. ``code`` holds no key and nobody's words."""

    code: str


Signal = (
    SpeechStarted
    | SpeechStopped
    | TurnCommitted
    | CallerText
    | CallerTextInDoubt
    | ResponseStarted
    | RequestRefused
    | AgentAudio
    | AgentText
    | AgentTextTimed
    | AgentAudioDone
    | ToolCalled
    | ToolCallsWithdrawn
    | ResponseDone
    | Delegation
    | WaitingFor
    | UsageReported
    | SessionEnding
    | ResumptionOffered
    | ProviderWarning
)
