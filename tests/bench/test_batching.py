"""The benchmark of batching, on one clip."""

import pytest

pytest.importorskip("picows", reason="needs the bench extra")

from benchmarks.batching import _row
from benchmarks.generator.audio import CLIPS
from brisvox import read_clip


@pytest.mark.skipif(not CLIPS.is_dir(), reason="needs Debian's pocketsphinx-testdata")
def test_batching_saves_messages_and_delays_no_turn_of_recorded_speech():
    clip = read_clip(min(CLIPS.rglob("*.wav")))

    _, starts_later, ends_later, saved, _ = _row({"clip": clip}, 0, -50)

    assert starts_later == ends_later == "0 of 3"
    assert int(saved.removesuffix("%")) > 50
