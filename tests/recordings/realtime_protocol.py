"""What the messages in a recording of the Realtime protocol mean."""

import base64
import json

from tests.recordings.recording import Said, Used, tidy

_ACTIONS = {"session.update": "setup", "response.create": "ask"}


def actions(messages):
    """What a client does by sending each message: ``setup``, ``ask`` for an answer, or something ``other``."""
    return [_ACTIONS.get(message["type"], "other") for message in messages]


def texts(message):
    item = message.get("item", {})
    if item.get("type") != "message":
        return []
    return [Said({"user": "caller", "assistant": "agent"}.get(item["role"], "note"), item["content"][0]["text"])]


def results(message):
    item = message.get("item", {})
    return {item["call_id"]: item["output"]} if item.get("type") == "function_call_output" else {}


def declarations(setup):
    return setup["session"].get("tools", [])


def json_schema(declared):
    return declared


def begins_speech(message):
    return message["type"] == "input_audio_buffer.speech_started"


def with_sound(message, sound):
    """The messages to send in place of ``message``, and how many pieces of ``sound`` they hold.

    Some recorded clients asked for text, which a call never does. Such an answer is sent as if it had been spoken.
    """
    audio = message | {"type": "response.output_audio.delta", "delta": base64.b64encode(sound).decode()}
    match message["type"]:
        case "response.output_audio.delta":
            return [audio], 1
        case "response.output_text.delta":
            return [message | {"type": "response.output_audio_transcript.delta"}, audio], 1
    return [message], 0


def conversation(recording):
    """What was said and done, and the number of answers that had words and no audio, which is none.

    The agent's words are taken from the summary in ``response.done``. A call builds them from the deltas.
    """
    outputs = {call_id: output for message in recording.sent for call_id, output in results(message).items()}
    transcripts = {
        message["item_id"]: message["transcript"]
        for message in recording.received
        if message["type"] == "conversation.item.input_audio_transcription.completed"
    }
    entries = []
    for kind, message, _ in recording.steps:
        if kind == "sent":
            entries += texts(message)
        elif message.get("type") == "input_audio_buffer.committed":
            entries.append(Said("caller", tidy(transcripts.get(message["item_id"], ""))))
        elif message.get("type") == "response.done":
            entries += [_entry(item, outputs) for item in message["response"]["output"]]
    return entries, 0


def _entry(item, outputs):
    if item["type"] == "function_call":
        return Used(item["name"], json.loads(item["arguments"]), outputs[item["call_id"]])
    return Said("agent", tidy(" ".join(part.get("transcript") or part["text"] for part in item["content"])))
