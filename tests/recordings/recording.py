"""A recorded session with a real service, read without any of Brisvox's codecs.

A file is YAML with a list of ``interactions``. Each is a ``message`` that a client ``sent`` or ``received``, perhaps
with the time ``at`` which it came, or a ``close`` of the connection.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple

import attrs
import yaml


class Step(NamedTuple):
    kind: str
    """``sent``, ``received`` or ``close``."""
    message: dict
    at: float | None = None


class Said(NamedTuple):
    speaker: str
    text: str


class Used(NamedTuple):
    name: str
    arguments: dict
    output: str


@attrs.frozen
class Recording:
    name: str
    steps: list[Step]

    @classmethod
    def load(cls, path: Path) -> "Recording":
        document = yaml.load(path.read_text("utf-8"), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return cls(f"{path.parent.name}/{path.stem}", [_step(each) for each in document["interactions"]])

    @property
    def sent(self):
        return [step.message for step in self.steps if step.kind == "sent"]

    @property
    def received(self):
        return [step.message for step in self.steps if step.kind == "received"]

    @property
    def service(self):
        if setup := self.sent[0].get("setup"):
            return "vertex" if "publishers/" in setup["model"] else "gemini"
        if self.model.startswith("grok"):
            return "xai"
        return "azure" if "azure" in self.name else "openai"

    @property
    def model(self):
        return (self.sent[0].get("setup") or self.received[0]["session"])["model"]


def _step(interaction):
    if interaction["kind"] == "close":
        return Step("close", interaction)
    message = interaction["data"]
    if "type" not in message:  # Gemini takes the name of a message in either spelling
        message = {_camel_case(name): body for name, body in message.items()}
    return Step(interaction["direction"], message, interaction.get("at"))


def _camel_case(name):
    return re.sub(r"_(.)", lambda found: found[1].upper(), name)


def tidy(text):
    return " ".join(text.split())


def as_said(entry):
    """An entry of a call's transcript, in the terms in which a recording's conversation is given."""
    kind = type(entry).__name__
    if kind == "ToolUse":
        return Used(entry.name, json.loads(entry.arguments), json.loads(entry.output))
    return Said(kind.removesuffix("Turn").lower(), tidy(entry.text))
