"""The client messages that Gemini Live accepts, in their camelCase spelling."""

from typing import Any

from brisvox.testing._shapes import MessageRefused, check

_INT64 = object  # a number or a string


def _schema(value: Any, path: str) -> None:
    """The subset of OpenAPI. The SDK's type has further fields, such as ``additionalProperties``, that are refused."""
    check(value, _SCHEMA, path)
    if fault := _schema_fault(value):
        raise MessageRefused("invalid_value", f"'{path}' {fault}")
    for name, schema in value.get("properties", {}).items():
        _schema(schema, f"{path}.properties.{name}")


def _schema_fault(schema: dict[str, Any]) -> str | None:
    kind = schema.get("type", "").upper()
    if "anyOf" in schema:
        return "has other fields beside anyOf" if len(schema) > 1 else None
    if not kind:
        return "has no type"
    if kind == "ARRAY" and "items" not in schema:
        return "is an array with no items"
    if kind != "OBJECT" and schema.keys() & {"properties", "required"}:
        return "has properties, but is not an object"
    if set(schema.get("required", ())) - set(schema.get("properties", ())):
        return "requires a property that it does not define"
    if "enum" in schema and (kind != "STRING" or not all(schema["enum"])):
        return "has an enum whose members are not all strings with something in them"
    if kind == "STRING" and schema.get("format") not in (None, "enum", "date-time"):
        return "has a format other than enum and date-time"
    return None


_TYPES = {"STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL"}
_SCHEMA = {
    "type": _TYPES | {name.lower() for name in _TYPES},
    "nullable": bool,
    "items": _schema,
    "anyOf": [_schema],
    "properties": dict,
    **dict.fromkeys(["title", "description", "format", "pattern"], str),
    **{name: [str] for name in ("enum", "required", "propertyOrdering")},
    **dict.fromkeys(["minimum", "maximum"], float),
    **dict.fromkeys(["minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"], _INT64),
    **dict.fromkeys(["example", "default"], object),
}
_PART = {"text!": str}
_HISTORY_PART = {
    "text": str,
    "functionCall": {"id": str, "name!": str, "args": dict},
    "functionResponse": {"id": str, "name!": str, "response!": dict},
}
_INSTRUCTION = {"role": str, "parts!": [_PART]}
_DECLARATION = {
    "name!": str,
    "description": str,
    "parameters": _schema,
    "parametersJsonSchema": dict,
    "behavior": {"BLOCKING", "NON_BLOCKING"},
}
_TOOLS = [{"functionDeclarations": [_DECLARATION], "googleSearch": dict}]
_TRANSCRIPTION = {"languageCodes": [str], "customVocabulary": [str]}
_SETUP = {
    "model!": str,
    "generationConfig": {
        "responseModalities": [{"AUDIO"}],
        "speechConfig": {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": str}}, "languageCode": str},
        "thinkingConfig": {"thinkingLevel": str, "thinkingBudget": int, "includeThoughts": bool},
        "enableAffectiveDialog": bool,
        "mediaResolution": str,
        **dict.fromkeys(["temperature", "topP", "presencePenalty", "frequencyPenalty"], float),
        **dict.fromkeys(["topK", "maxOutputTokens", "candidateCount", "seed"], int),
    },
    "systemInstruction": _INSTRUCTION,
    "tools": _TOOLS,
    "realtimeInputConfig": {
        "automaticActivityDetection": {
            "disabled": bool,
            "startOfSpeechSensitivity": {"START_SENSITIVITY_HIGH", "START_SENSITIVITY_LOW"},
            "endOfSpeechSensitivity": {"END_SENSITIVITY_HIGH", "END_SENSITIVITY_LOW"},
            "prefixPaddingMs": int,
            "silenceDurationMs": int,
        },
        "activityHandling": {"START_OF_ACTIVITY_INTERRUPTS", "NO_INTERRUPTION"},
        "turnCoverage": {
            "TURN_INCLUDES_ONLY_ACTIVITY",
            "TURN_INCLUDES_ALL_INPUT",
            "TURN_INCLUDES_AUDIO_ACTIVITY_AND_ALL_VIDEO",
        },
    },
    "inputAudioTranscription": _TRANSCRIPTION,
    "outputAudioTranscription": _TRANSCRIPTION,
    "sessionResumption": {"handle": str},
    "contextWindowCompression": {"slidingWindow": {"targetTokens": _INT64}, "triggerTokens": _INT64},
    "historyConfig": {"initialHistoryInClientContent": bool},
    "proactivity": {"proactiveAudio": {True}},
}
_ANSWER = {
    "id!": str,
    "name!": str,
    "response!": dict,
    "scheduling": {"WHEN_IDLE", "INTERRUPT", "SILENT"},
    "willContinue": bool,
}
_MESSAGE = {
    "setup": _SETUP,
    "clientContent": {"turns": [{"role": {"user", "model"}, "parts!": [_HISTORY_PART]}], "turnComplete": bool},
    "realtimeInput": {
        "audio": {"data!": str, "mimeType!": str},
        "text": str,
        "activityStart": {},
        "activityEnd": {},
        "audioStreamEnd": bool,
    },
    "toolResponse": {"functionResponses!": [_ANSWER]},
    "contextUpdate": {"systemInstruction": _INSTRUCTION, "tools": {"tools": _TOOLS}},
}


def check_client_message(message: dict[str, Any]) -> None:
    check(message, _MESSAGE)
    if len(message) != 1:
        raise MessageRefused("invalid_value", "a message must have exactly one field")
