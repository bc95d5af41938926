"""What the Realtime service's error codes mean."""

import re
from collections.abc import Iterable

from brisvox.errors import ProviderError
from brisvox.providers._openai.inbound import Error, RateLimit

_BILLING = "check the account's plan and billing"
_REMEDIES = {
    "invalid_api_key": "check the key ({key_source})",
    "insufficient_quota": _BILLING,
    "billing_hard_limit_reached": _BILLING,
    "account_deactivated": _BILLING,
    "model_not_found": "check the model's name, and that the account may use it",
}
_RACES = frozenset(
    {
        "response_cancel_not_active",
        "response_cancel_not_found",
        "input_audio_buffer_commit_empty",
        "item_truncate_invalid_item_id",
        "unsupported_content_type",
    }
)
# These have no code of their own on every server.
_RACE_WORDS = re.compile(r"already shorter than|no active response|truncation failed|failed to truncate")
_BUSY_WORDS = re.compile(r"already (has (an? )?active response|in progress)|active response in progress")
_WAIT = re.compile(r"(?:try again in|retry after) ((?:\d[\d.]{0,15} ?[a-z]{1,12} ?){1,4})")
_WAIT_PART = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milli|s|m|h|d)")
_UNITS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TRANSIENT = ("server_error", "rate_limit", "overloaded", "unavailable", "session_limit")


def permanent_fault(*codes: str | None, key_source: str) -> ProviderError | None:
    """The error for the first of ``codes`` that would fail a new session too."""
    for code in codes:
        if code in _REMEDIES:
            remedy = _REMEDIES[code].format(key_source=key_source)
            return ProviderError(f"the service reported {code}: {remedy}", permanent=True)
    return None


def is_harmless(error: Error) -> bool:
    """We acted on something that had just changed, and nothing is lost."""
    return error.name in _RACES or bool(_RACE_WORDS.search((error.message or "").lower()))


def is_busy(error: Error) -> bool:
    """A request was dropped because another response was active."""
    if error.name == "conversation_already_has_active_response":
        return True
    return bool(_BUSY_WORDS.search((error.message or "").lower()))


def is_transient(error: Error) -> bool:
    """The fault is the service's state, and not what we sent."""
    return any(word in f"{error.type} {error.code}" for word in _TRANSIENT)


def rate_limit_wait(error: Error | None, otherwise: float = 0.0) -> float | None:
    """The seconds that a rate limit says to wait, or ``otherwise`` if it does not say. None for any other error."""
    if error is None or "rate_limit" not in f"{error.type} {error.code}":
        return None
    stated = _WAIT.search((error.message or "").lower())
    parts = _WAIT_PART.findall(stated[1]) if stated else []
    return sum(float(number) * _UNITS[unit] for number, unit in parts) or otherwise


def reset_wait(limits: Iterable[RateLimit]) -> float:
    """The seconds until the limit that is nearest to being spent starts afresh."""
    tightest = min(limits, key=lambda each: (each.remaining / (each.limit or 1), -each.reset_seconds), default=None)
    return tightest.reset_seconds if tightest else 0.0
