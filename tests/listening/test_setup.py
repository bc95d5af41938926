"""What ``Listening`` refuses."""

import subprocess
import sys

import pytest

from brisvox import ConfigError
from brisvox.listening import LevelVad, Listening, SileroVad, SmartTurn, WebRtcVad
from tests.listening.standins import hears


@pytest.mark.parametrize(
    "options",
    [
        {"vad": WebRtcVad()},
        {"silence": 0.6},
        {"min_speech": 0},
        {"max_turn": 10},
        {"min_interruption": 0.3},
        {"smart_turn": SmartTurn()},
        {"transcriber": hears("")},
    ],
    ids=lambda options: next(iter(options)),
)
def test_local_options_are_refused_under_a_providers_vad(options):
    listening = Listening(**options, echo_guard=True)
    listening.check(server_vad=False)
    with pytest.raises(ConfigError, match=f'{next(iter(options))} cannot apply: pass turn_detection="manual"'):
        listening.check(server_vad=True)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (Listening, {"silence": 600}, "silence must be a number from"),
        (Listening, {"min_interruption": "0.3"}, "min_interruption must be a number"),
        (Listening, {"backchannels": ["ja"]}, "no effect without transcriber"),
        (Listening, {"max_pause": 2}, "no effect without smart_turn"),
        (Listening, {"backchannels": "ja", "transcriber": hears("")}, "not one string"),
        (Listening, {"vad": SileroVad}, r"such as SileroVad\(\)"),
        (Listening, {"smart_turn": True}, r"such as SmartTurn\(\)"),
        (Listening, {"transcriber": "whisper"}, "async function"),
        (WebRtcVad, {"aggressiveness": 4}, "from 0 to 3"),
        (LevelVad, {"threshold": 0.5}, "from 16 to"),
        (SileroVad, {"threshold": 50}, "threshold must be"),
    ],
)
def test_bad_options_are_refused_with_the_remedy(make, options, message):
    with pytest.raises(ConfigError, match=message):
        make(**options)


def test_importing_loads_nothing_heavy():
    code = "import sys, brisvox.listening; print({'numpy', 'onnxruntime', 'huggingface_hub'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
