"""Compares the shape of what a call sends with what a service is on record as accepting."""

_CHOICES = ("type", "role", "turnComplete", "responseModalities", "output_modalities")
_OPAQUE = ("parameters", "response.output")  # a tool's own, which is compared whole

_LIVE = {
    "setup.realtimeInputConfig.automaticActivityDetection.disabled: bool",
    "setup.contextWindowCompression.slidingWindow: {}",
    "setup.historyConfig.initialHistoryInClientContent: bool",
    "setup.generationConfig.thinkingConfig.thinkingLevel: str",
    "setup.tools[].functionDeclarations[].behavior: str",
}
_REALTIME = {
    "response.create.event_id: str",
    "response.create.response.metadata.brisvox_request: str",
}
UNRECORDED = {
    "gemini": _LIVE,
    "vertex": _LIVE | {"realtimeInput.audio.data: str", "realtimeInput.audio.mimeType: str"},
    "openai": _REALTIME,
    "azure": _REALTIME,
    "xai": _REALTIME,
}
"""What we send on the word of the vendors' documents and SDKs alone, because no recorded client sent it."""


def shape(messages):
    """Each field as its path and its type, or its value where that selects a meaning."""
    return {field for message in messages for field in _fields(message, message.get("type", ""))}


def _fields(value, path):
    name = path.removesuffix("[]").rpartition(".")[2]
    if path.endswith(_OPAQUE):
        yield path
    elif isinstance(value, list):
        for member in value:
            yield from _fields(member, f"{path}[]")
    elif isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _fields(member, f"{path}.{key}".lstrip("."))
    elif name in _CHOICES or value == {}:
        yield f"{path}: {value}"
    else:
        yield f"{path}: {type(value).__name__}"
