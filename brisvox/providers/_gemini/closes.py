"""What a close of the connection means. The protocol has no error message, and reasons are prose that can change."""

from enum import Enum, auto

from brisvox.errors import ProviderError

# The service states no wait. Naming one tells the engine that the history which it had just sent is not to blame.
_LEAST_WAIT = 1.0


class Phase(Enum):
    OPENING = auto()  # the setup has not been accepted yet
    RESUMING = auto()  # the same, and the setup holds a resumption handle
    OPEN = auto()


def explain(code: int, reason: str, phase: Phase) -> ProviderError:
    closed = f"the connection closed with code {code}"
    reason = reason.lower()
    if remedy := _account_fault(code, reason):
        return ProviderError(f"{closed}: {remedy}", permanent=True)
    if code == 1011 and any(word in reason for word in ("exhausted", "quota")):
        cause = "a limit on the rate or on concurrent sessions was reached"
        return ProviderError(f"{closed}: {cause}", retry_after=_LEAST_WAIT)
    if phase is Phase.RESUMING:
        return ProviderError(f"{closed}: the earlier session was not resumed")
    if phase is Phase.OPENING and (remedy := _setup_fault(code, reason)):
        return ProviderError(f"{closed}: {remedy}", permanent=True)
    # Not permanent even if a message was refused, because a new session starts with a different context.
    return ProviderError(closed)


def _account_fault(code: int, reason: str) -> str | None:
    if code in (1007, 1008) and "api key" in reason:
        return "the key was refused; check GEMINI_API_KEY"
    if code == 1011 and any(word in reason for word in ("billing", "credits")):
        return "the account is out of quota or credit; check its plan and billing"
    return None


def _setup_fault(code: int, reason: str) -> str | None:
    if code == 1008 and "model" in reason:
        return "the model is unknown, or is not a Live model; check its name"
    if code == 1008 and any(word in reason for word in ("permission", "denied", "authenticat", "unregistered")):
        return "access was denied; check the credentials and the project"
    if code == 1007 and "thinking" in reason:
        return "the setup was refused; check that thinking_level suits the model"
    if code == 1007:
        return "the setup was refused; check the voice, the tools and the provider's options"
    return None
