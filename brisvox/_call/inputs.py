"""Everything that can happen to a conversation, and the queue in which it waits. ``Conversation`` handles them."""

from collections import deque
from collections.abc import Callable

import msgspec

from brisvox._call.requests import Check, Collection, HoldMusic, Prompt
from brisvox._call.session.attempt import Attempt
from brisvox._call.shared.current_agent import AgentChange
from brisvox._types.provider import Session
from brisvox._types.report import EndReason
from brisvox._types.signals import Signal
from brisvox._types.speech import Replace
from brisvox._types.transfer import Transfer
from brisvox._types.transport import Verdict
from brisvox.audio import Clip
from brisvox.errors import ProviderError
from brisvox.tools._runner import ToolProgress


class _Input(msgspec.Struct, frozen=True):
    """Structs, as there are many, and attrs takes far longer to make a class."""

    def __repr__(self) -> str:
        return type(self).__name__  # the fields may hold the caller's words or keys


# From the caller


class SpeechDetected(_Input, frozen=True):
    """The local detector found that a turn began, ``ago`` seconds before the end of the audio so far."""

    ago: float


class PauseDetected(_Input, frozen=True):
    """The local detector found that the caller has ``paused`` within a turn, or else has gone on."""

    paused: bool


class SilenceDetected(_Input, frozen=True):
    """The local detector found that the turn is over. Its last speech was ``ago`` seconds before."""

    ago: float


class UndetectedAudio(_Input, frozen=True):
    """Audio from before the local detector took over. It hears a piece, and the rest goes back in the queue."""

    audio: bytes


class KeyPressed(_Input, frozen=True):
    key: str


class TextTyped(_Input, frozen=True):
    text: str


class Typing(_Input, frozen=True):
    """The caller is writing a message."""


class KeysInterrupt(_Input, frozen=True):
    """Keys that are meant for the model stop the agent now, though the digits themselves are still held."""


class PickedUp(_Input, frozen=True):
    """A ringing call was answered."""


class CarrierJudged(_Input, frozen=True):
    verdict: Verdict


class KeptAudio(_Input, frozen=True):
    """What the callee said before the model could listen. It hears a piece, and the rest goes back in the queue."""

    audio: bytes


class Held(_Input, frozen=True):
    """The far end has put us on hold, or else taken us off it."""

    held: bool


# From provider sessions, and from the manager of them


class SessionReady(_Input, frozen=True):
    attempt: Attempt
    session: Session


class SignalReceived(_Input, frozen=True):
    attempt: Attempt
    signal: Signal


class SessionFailed(_Input, frozen=True):
    attempt: Attempt
    error: ProviderError


class SessionLost(_Input, frozen=True):
    """The session that served the call is gone. ``planned``: it was replaced, and had not failed."""

    planned: bool


class SessionChanged(_Input, frozen=True):
    """A new session serves the call, and has been sent the history."""

    session: Session


# From the application and its tools


class AddPrompt(_Input, frozen=True):
    prompt: Prompt


class WithdrawPrompt(_Input, frozen=True):
    prompt: Prompt


class PromptVoiced(_Input, frozen=True):
    prompt: Prompt
    result: Clip | ProviderError


class Interrupt(_Input, frozen=True):
    """Stop what is playing."""


class StartHold(_Input, frozen=True):
    hold: HoldMusic


class StopHold(_Input, frozen=True):
    hold: HoldMusic


class SentenceChecked(_Input, frozen=True):
    """``failure`` says how the guardrail failed, if the verdict is not its own."""

    check: Check
    verdict: Replace | None
    failure: str = ""


class AddNote(_Input, frozen=True):
    text: str


class StartCollecting(_Input, frozen=True):
    collection: Collection


class StopCollecting(_Input, frozen=True):
    collection: Collection


class HangUp(_Input, frozen=True):
    """End the call once the agent has finished, and has said a goodbye if there are instructions for one."""

    reason: EndReason = "hung_up"
    goodbye: str | None = None


# From anywhere


class TransferFailed(_Input, frozen=True):
    cause: str
    final: bool
    """It may yet take effect, so no other may be tried."""
    message: str = ""
    """From a person who declined the call."""


class Failed(_Input, frozen=True):
    """No model is to serve the call. The caller can still be played to, and transferred."""

    reason: EndReason
    error: str | None
    """None for a call that was refused, in which nothing went wrong."""


class End(_Input, frozen=True):
    """End the call now, or as soon as the closing ``tone`` has played."""

    reason: EndReason
    error: str | None = None
    tone: bool = False


Input = (
    SpeechDetected
    | PauseDetected
    | SilenceDetected
    | UndetectedAudio
    | KeyPressed
    | TextTyped
    | Typing
    | KeysInterrupt
    | PickedUp
    | CarrierJudged
    | KeptAudio
    | Held
    | SessionReady
    | SignalReceived
    | SessionFailed
    | SessionLost
    | SessionChanged
    | ToolProgress
    | AddPrompt
    | WithdrawPrompt
    | PromptVoiced
    | Interrupt
    | StartHold
    | StopHold
    | SentenceChecked
    | AddNote
    | AgentChange
    | StartCollecting
    | StopCollecting
    | HangUp
    | Transfer
    | TransferFailed
    | Failed
    | End
)


class InputQueue(deque[Input]):
    """It is emptied before each input from outside, so it holds no more than what one step or task posts."""

    def __init__(self, wake: Callable[[], None]) -> None:
        super().__init__()
        self._wake = wake

    def post(self, input: Input) -> None:
        """Queue an input and return. It is handled when the running step is over, or else when this task yields."""
        self.append(input)
        self._wake()
