"""The client messages that Gemini Live accepts, in their camelCase spelling."""

from typing import Any

from brisvox.testing._shapes import MessageRefused, check

_INT64 = object  # a number or a string


def _schema(value: Any, path: str) -> None:
    """The OpenAPI subset. Full JSON Schema belongs under ``parametersJsonSchema``."""
    plain = "format title description nullable enum required pattern example default propertyOrdering minItems maxItems"
    nested = {"type": str, "items": _schema, "anyOf": [_schema], "properties": dict}
    check(value, dict.fromkeys(plain.split(), object) | nested, path)
    for name, schema in value.get("properties", {}).items():
        _schema(schema, f"{path}.properties.{name}")


_PART = {"text!": str}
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
    "clientContent": {"turns": [{"role": {"user", "model"}, "parts!": [_PART]}], "turnComplete": bool},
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
