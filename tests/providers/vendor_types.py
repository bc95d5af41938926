"""Checks of a client message against the vendors' own SDK types, with unknown fields forbidden."""

import json
import warnings
from functools import cache


@cache
def _realtime_event():
    from openai.types.realtime import RealtimeClientEvent
    from pydantic import TypeAdapter

    return TypeAdapter(RealtimeClientEvent)


def check_openai(raw):
    """Raise ``ValueError`` unless ``raw`` (JSON text or bytes) is a Realtime client event."""
    event = json.loads(raw)
    if event.get("session", {}).get("reasoning") == {"effort": "none"}:  # the one value that the SDK's list lacks
        event["session"]["reasoning"] = {"effort": "minimal"}
    _realtime_event().validate_json(json.dumps(event), extra="forbid", strict=True)


def check_gemini(raw):
    """Raise ``ValueError`` unless ``raw`` (JSON text or bytes) is a Live client message."""
    from google.genai import types

    message = json.loads(raw)
    if len(message) != 1:
        raise ValueError("a Live message has exactly one top-level field")
    # The SDK's setup type lacks this field, though the SDK itself sends it.
    realtime = message.get("setup", {}).pop("realtimeInputConfig", {})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        types.RealtimeInputConfig.model_validate_json(json.dumps(realtime))
        types.LiveClientMessage.model_validate_json(json.dumps(message))
    for warning in caught:
        if warning.category is UserWarning:  # all that an unknown enum value draws
            raise ValueError(str(warning.message))
