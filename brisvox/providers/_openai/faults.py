"""What the Realtime service's error codes mean."""

import re

from brisvox.errors import ProviderError
from brisvox.providers._openai.inbound import Error

_BILLING = "check the account's plan and billing"
_REMEDIES = {
    "invalid_api_key": "check the key (OPENAI_API_KEY)",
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
_RACE_WORDS = ("already shorter than", "no active response")  # these have no code of their own on every server
_WAIT = re.compile(r"try again in (\d{1,6}(?:\.\d+)?)(ms|s)")
_TRANSIENT = ("server_error", "rate_limit", "overloaded", "unavailable", "session_limit")


def permanent_fault(*codes: str | None) -> ProviderError | None:
    """The error for the first of ``codes`` that would fail a new session too."""
    for code in codes:
        if code in _REMEDIES:
            return ProviderError(f"the service reported {code}: {_REMEDIES[code]}", permanent=True)
    return None


def is_harmless(error: Error) -> bool:
    """We acted on something that had just changed, and nothing is lost."""
    return error.name in _RACES or any(words in (error.message or "").lower() for words in _RACE_WORDS)


def is_transient(error: Error) -> bool:
    """The fault is the service's state, and not what we sent."""
    return any(word in f"{error.type} {error.code}" for word in _TRANSIENT)


def rate_limit_wait(error: Error | None) -> float | None:
    """The seconds that a rate limit says to wait, or 0 if it does not say. None for any other error."""
    if error is None or "rate_limit" not in f"{error.type} {error.code}":
        return None
    stated = _WAIT.search(error.message or "")
    return float(stated[1]) / (1000 if stated[2] == "ms" else 1) if stated else 0.0
