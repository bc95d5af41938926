"""The command's log lines, which go to standard error and carry the call id."""

import json
import logging

from brisvox._cli.settings import ProcessSettings
from brisvox.server._background_logs import log_in_background
from brisvox.server._logs import current_call_id


def _call_id(record: logging.LogRecord) -> str | None:
    return getattr(record, "call_id", None) or current_call_id.get()


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        call_id = _call_id(record)
        call = f"call={call_id} " if call_id else ""
        return f"{self.formatTime(record)} {record.levelname} {call}{record.message}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": record.created,
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "call_id": _call_id(record),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logging(settings: ProcessSettings) -> None:
    """Log to standard error, unless the agent's file has set up handlers of its own. No handler blocks from now on.

    Other libraries stay at WARNING, because their lower levels log API keys.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if settings.log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("brisvox").setLevel(settings.log_level.upper())
    log_in_background()
