"""What the messages in a recording of Gemini Live mean."""

import base64
import copy

from tests.recordings.recording import Said, Used, tidy

_OMITTED = "done"  # abridged recordings leave out what a tool returned


def actions(messages):
    """What a client does by sending each message: ``setup``, ``ask`` for an answer, or something ``other``."""
    found = [_action(message) for message in messages]
    if messages and "historyConfig" in messages[0]["setup"] and "ask" in found:
        found[found.index("ask")] = "other"  # it only ends the history
    return found


def _action(message):
    match message:
        case {"setup": _}:
            return "setup"
        case {"clientContent": {"turnComplete": True}} | {"toolResponse": _}:
            return "ask"
    return "other"


def texts(message):
    turns = message.get("clientContent", {}).get("turns", ())
    return [Said("agent" if turn["role"] == "model" else "caller", turn["parts"][0]["text"]) for turn in turns]


def results(message):
    answers = message.get("toolResponse", {}).get("functionResponses", ())
    return {answer["id"]: answer["response"]["output"] for answer in answers}


def declarations(setup):
    return [function for tool in setup["setup"].get("tools", ()) for function in tool["functionDeclarations"]]


def json_schema(declared):
    """The JSON Schema from which an application would have got this declaration."""
    schema = {"type": [declared["type"].lower(), "null"] if declared.get("nullable") else declared["type"].lower()}
    if "properties" in declared:
        schema["properties"] = {name: json_schema(part) for name, part in declared["properties"].items()}
        schema["additionalProperties"] = False
    return schema | ({"required": declared["required"]} if "required" in declared else {})


def begins_speech(message):
    return message.get("voiceActivity", {}).get("type") == "ACTIVITY_START"


def with_sound(message, sound):
    """The messages to send in place of ``message``, and how many pieces of ``sound`` they hold."""
    message = copy.deepcopy(message)
    blobs = [part["inlineData"] for part in _parts(message) if "inlineData" in part]
    for blob in blobs:
        blob["data"] = base64.b64encode(sound).decode()
    return [message], len(blobs)


def conversation(recording):
    """What was said and done, and the number of answers that had words and no audio."""
    outputs = {call_id: output for message in recording.sent for call_id, output in results(message).items()}
    withdrawn = [
        each for message in recording.received for each in message.get("toolCallCancellation", {}).get("ids", ())
    ]
    entries = []
    unspoken = 0
    for run in _runs(recording.steps):
        contents = [message.get("serverContent", {}) for message in run]
        if heard := _joined(contents, "inputTranscription"):
            entries.append(Said("caller", heard))
        words = _joined(contents, "outputTranscription")
        if any("inlineData" in part for message in run for part in _parts(message)):
            entries.append(Said("agent", words))
        elif words:
            unspoken += 1
        entries += texts(run[-1])
        for call in run[-1].get("toolCall", {}).get("functionCalls", ()):
            if call["id"] not in withdrawn:
                entries.append(Used(call["name"], call["args"], outputs.get(call["id"], _OMITTED)))
    return entries, unspoken


def _runs(steps):
    """The messages, cut after each tool call, each end of a turn and each text of the client's."""
    run = []
    for step in steps:
        run.append(step.message)
        if step.message.keys() & {"toolCall", "clientContent"} or step.message.get("serverContent", {}).get(
            "turnComplete"
        ):
            yield run
            run = []
    if run:
        yield run


def _parts(message):
    return message.get("serverContent", {}).get("modelTurn", {}).get("parts", ())


def _joined(contents, field):
    return tidy("".join(content.get(field, {}).get("text", "") for content in contents))
