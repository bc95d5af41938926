"""Replays every recording under the folder that ``BRISVOX_RECORDINGS`` names. Run it with ``nox -s recordings``."""

import os
from pathlib import Path

import pytest

from tests.recordings.checks import check_conversation, check_messages
from tests.recordings.player import replay
from tests.recordings.recording import Recording
from tests.recordings.shapes import shape

RECORDINGS = [Recording.load(path) for path in sorted(Path(os.environ["BRISVOX_RECORDINGS"]).rglob("*.yaml"))]
if not RECORDINGS:
    raise FileNotFoundError("the folder holds no .yaml file")

each_recording = pytest.mark.parametrize("recording", RECORDINGS, ids=lambda recording: recording.name)


@each_recording
async def test_the_conversation_is_the_recorded_one(autojump_clock, recording):
    check_conversation(recording, await replay(recording))


@each_recording
async def test_what_is_sent_has_a_shape_that_the_service_accepted(autojump_clock, recording):
    accepted = shape(message for each in RECORDINGS if each.service == recording.service for message in each.sent)

    check_messages(recording, await replay(recording), accepted)
