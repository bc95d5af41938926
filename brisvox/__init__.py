"""Voice agents on speech-to-speech models, on Trio."""

from typing import TYPE_CHECKING

from brisvox.lazy import exports

if TYPE_CHECKING:
    from brisvox.audio import AudioFormat, Clip
    from brisvox.audio.files import read_clip
    from brisvox.call.api import Call, open_call
    from brisvox.errors import BrisvoxError, ConfigError, ProviderError, ToolError, TransportError
    from brisvox.model.agent import Agent, Keypad, Silence
    from brisvox.model.caller import CallerInfo
    from brisvox.model.entries import AgentTurn, CallerTurn, Entry, Note, ToolUse
    from brisvox.model.events import (
        AgentDrafted,
        AgentSaid,
        AgentStarted,
        CallEnded,
        CallerSaid,
        CallerStarted,
        CallerStopped,
        CallEvent,
        DigitsPressed,
        EventsLost,
        HandedOff,
        Problem,
        ProviderConnected,
        ProviderLost,
        ToolFinished,
        ToolStarted,
    )
    from brisvox.model.options import CallOptions
    from brisvox.model.provider import Provider
    from brisvox.model.report import CallFailed, CallReport
    from brisvox.model.stored import dump_history, dump_report, load_history, load_report
    from brisvox.model.tools import ToolLimits, ToolRecord
    from brisvox.model.transport import Transport
    from brisvox.model.usage import Prices, Usage
    from brisvox.server import serve
    from brisvox.tools import ToolContext, end_call, tool, tool_from_schema, transfer_tool
else:
    __getattr__ = exports(
        __name__,
        {
            ".audio": "AudioFormat Clip",
            ".audio.files": "read_clip",
            ".call.api": "Call open_call",
            ".errors": "BrisvoxError ConfigError ProviderError ToolError TransportError",
            ".model.agent": "Agent Keypad Silence",
            ".model.caller": "CallerInfo",
            ".model.entries": "AgentTurn CallerTurn Entry Note ToolUse",
            ".model.events": "AgentDrafted AgentSaid AgentStarted CallEnded CallEvent CallerSaid "
            "CallerStarted CallerStopped DigitsPressed EventsLost HandedOff Problem "
            "ProviderConnected ProviderLost ToolFinished ToolStarted",
            ".model.options": "CallOptions",
            ".model.provider": "Provider",
            ".model.report": "CallFailed CallReport",
            ".model.stored": "dump_history dump_report load_history load_report",
            ".model.tools": "ToolLimits ToolRecord",
            ".model.transport": "Transport",
            ".model.usage": "Prices Usage",
            ".server": "serve",
            ".tools": "ToolContext end_call tool tool_from_schema transfer_tool",
        },
    )

__all__ = [
    "Agent",
    "AgentDrafted",
    "AgentSaid",
    "AgentStarted",
    "AgentTurn",
    "AudioFormat",
    "BrisvoxError",
    "Call",
    "CallEnded",
    "CallEvent",
    "CallFailed",
    "CallOptions",
    "CallReport",
    "CallerInfo",
    "CallerSaid",
    "CallerStarted",
    "CallerStopped",
    "CallerTurn",
    "Clip",
    "ConfigError",
    "DigitsPressed",
    "Entry",
    "EventsLost",
    "HandedOff",
    "Keypad",
    "Note",
    "Prices",
    "Problem",
    "Provider",
    "ProviderConnected",
    "ProviderError",
    "ProviderLost",
    "Silence",
    "ToolContext",
    "ToolError",
    "ToolFinished",
    "ToolLimits",
    "ToolRecord",
    "ToolStarted",
    "ToolUse",
    "Transport",
    "TransportError",
    "Usage",
    "dump_history",
    "dump_report",
    "end_call",
    "load_history",
    "load_report",
    "open_call",
    "read_clip",
    "serve",
    "tool",
    "tool_from_schema",
    "transfer_tool",
]
