"""Settings, and saved reports and histories."""

import re
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from brisvox._cli.arguments import build_parser
from brisvox._cli.settings import Settings, load_settings
from brisvox._types.entries import Entry
from brisvox._types.stored import dump_history, dump_report, load_history, load_report
from brisvox.errors import ConfigError
from fuzz.targets import Target, examples

_ROOT = Path(__file__).parents[2]
_ARGS = build_parser().parse_args(["serve"])
_VARIABLE = re.compile(rb"^(BRISVOX_\w+)=(.*)\n?", re.MULTILINE)


def _read_settings(data: bytes) -> Settings | None:
    """A line such as ``BRISVOX_A_B=c`` goes into the environment, and the rest into the file."""
    environment = {name.decode(): text.decode(errors="surrogateescape") for name, text in _VARIABLE.findall(data)}
    with NamedTemporaryFile(buffering=0) as file, suppress(ConfigError):
        file.write(_VARIABLE.sub(b"", data))
        _ARGS.config = Path(file.name)
        return load_settings(_ARGS, environment)
    return None


def _read_stored(data: bytes) -> tuple[Entry, ...]:
    """What can be loaded can be saved, and loads again as the same."""
    history: tuple[Entry, ...] = ()
    report = None
    with suppress(ConfigError):
        history = load_history(data)
        report = load_report(data)
    assert load_history(dump_history(history)) == history
    assert report is None or load_report(dump_report(report)) == report
    return history


_SETTINGS = """
[server]
public_url = "https://voice.example.com/a"
origins = ["http://[::1]:80"]
port = 8080
auth = true
token_lifetime = 60.0
[process]
log_level = "info"
BRISVOX_SERVER_MAX_CALLS=20
BRISVOX_PROCESS_WORKERS=2

[provider]
name = "openai"
url = "wss://example.com"
fallbacks = [{ name = "gemini", model = "m" }]
[output]
reports = "reports"
BRISVOX_PROVIDER_NAME=gemini

[call]
max_duration = 900
reconnects = 4
tools.timeout = 2.5
prices.m = { input_audio = 10.0 }
BRISVOX_CALL_TOOLS_GRACE=1.5
BRISVOX_SERVER_ORIGINS=["https://app.example.com"]
"""
_REPORT = (_ROOT / "tests/data/report-v1.json").read_bytes()
_ONE_LINE = b"".join(_REPORT.split())  # so that it is mutated as a tree

settings = Target(
    _read_settings, examples(_SETTINGS), ["_cli/settings", "_cli/tables", "_types/strict", "server/_options"]
)
stored = Target(
    _read_stored, [_REPORT, _ONE_LINE, dump_history(load_history(_REPORT)).encode()], ["_types/stored", "_types/strict"]
)
