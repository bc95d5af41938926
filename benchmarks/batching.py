"""Whether batching makes a provider's VAD hear the start or the end of real speech any later."""

import math
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from unittest.mock import patch

import trio
import webrtcvad

from benchmarks.generator.audio import CLIPS
from benchmarks.generator.records import FRAME
from benchmarks.growth import simulate
from benchmarks.tables import table
from brisvox import Agent, Clip, open_call, read_clip
from brisvox.audio import MULAW, PCM_8K, PCM_16K, Converter
from brisvox.audio._samples import from_samples, to_samples
from brisvox.net._load import loop_load
from brisvox.testing import ScriptedCaller, ScriptedProvider

_LINES = ((0, -math.inf), (0, -60), (0, -50), (0, -40), (0, -35), (-12, -50), (-12, -40), (-20, -60), (-20, -50))
"""The speech's gain in dB, and the noise in dBFS."""
# Before each saying of a clip. They end in mid-frame, so that two runs agree, and at different points of a batch.
_PAUSES = (3.01, 4.03, 5.07)
_MODE = 2
_ONSET = 0.1
_HANGOVER = 0.5


def batching(options: Namespace) -> None:
    """Whether batching delays a provider's VAD."""
    paths = sorted([*CLIPS.rglob("*.wav"), *CLIPS.rglob("*.raw")])
    if not paths:
        print("\nBatching on real speech was skipped: install Debian's pocketsphinx-testdata.")
        return
    clips = {
        p.stem.split("-")[-1]: Clip(p.read_bytes(), PCM_16K) if p.suffix == ".raw" else read_clip(p) for p in paths
    }
    method = (
        f"{len(clips)} clips from pocketsphinx-testdata, each said {len(_PAUSES)} times on a mu-law line with white "
        "noise, on the mock clock with the loop forced busy and forced calm. On the provider's side, WebRTC's VAD "
        f"(mode {_MODE}) calls a start after {_ONSET * 1000:g} ms of speech and an end after {_HANGOVER * 1000:g} ms "
        "of quiet. Each is *later* if the frame that decides it arrives later with batching than without."
    )
    columns = ("Gain dB", "Noise dBFS", "Starts later", "Ends later", "Messages saved", "In speech")
    table("Batching on real speech", method, columns, ([gain, *_row(clips, gain, noise)] for gain, noise in _LINES))


def _row(clips: dict[str, Clip], gain: float, noise: float) -> list:
    delays = {"start": [], "end": []}
    messages = Counter()
    for clip in clips.values():
        said = Clip(from_samples(to_samples(clip.audio, "pcm16") * 10 ** (gain / 20), "pcm16"), clip.format)
        calm, busy = (simulate(_received, said, noise, batches, messages) for batches in (False, True))
        assert b"".join(audio for _, audio in calm) == b"".join(audio for _, audio in busy)
        for (kind, at), (_, batched_at) in zip(_decisions(calm), _decisions(busy), strict=True):
            delays[kind].append(round(1000 * (batched_at - at)))
    saved = [f"{1 - messages[part, True] / messages[part, False]:.0%}" for part in ("all", "speech")]
    return [
        "none" if noise == -math.inf else noise,
        *map(_later, delays.values()),
        *saved,
    ]


def _later(delays: list[int]) -> str:
    return f"{sum(map(bool, delays))} of {len(delays)}" + (f", by up to {max(delays)} ms" if any(delays) else "")


async def _received(clip: Clip, noise: float, busy: bool, messages: Counter) -> list:
    """The audio messages that reach the provider, with their times. They are also counted in ``messages``."""
    loop_load().busy = busy
    caller = ScriptedCaller(noise=10 ** (noise / 20))
    fake = ScriptedProvider()
    # Batching goes by the turns that the provider reports, so it must report those of the VAD that is being timed.
    fake.vad_threshold = fake.vad_silence = 0
    vad = _Vad()
    with patch("brisvox.testing._model.level_meter", lambda _: vad.is_in_turn):
        async with open_call(caller, Agent("You listen."), fake):
            for pause in _PAUSES:
                await trio.sleep(pause)
                await caller.say(clip)
            await trio.sleep(2.01)
            loop_load().busy = False  # so that both runs deliver the same audio
            await trio.sleep(20 * FRAME)  # longer than a batch
    [session] = fake.sessions
    records = session.audio_received
    messages["all", busy] += len(records)
    messages["speech", busy] += sum(said.start < at <= said.end for at, _ in records for said in caller.spoken)
    return records


class _Vad:
    def __init__(self) -> None:
        self.speaking = False
        self._vad = webrtcvad.Vad(_MODE)
        self._decode = Converter(MULAW, PCM_8K).convert
        self._contrary = 0

    def is_in_turn(self, frame: bytes) -> bool:
        voiced = self._vad.is_speech(self._decode(frame), PCM_8K.rate)
        self._contrary = self._contrary + 1 if voiced != self.speaking else 0
        if self._contrary == round((_HANGOVER if self.speaking else _ONSET) / FRAME):
            self.speaking = voiced
            self._contrary = 0
        return self.speaking


def _decisions(records: list) -> Iterator[tuple[str, float]]:
    """Each start and end, with the time at which the frame that decides it arrived."""
    vad = _Vad()
    size = MULAW.size(FRAME)
    for at, audio in records:
        for offset in range(0, len(audio), size):
            was_speaking = vad.speaking
            if vad.is_in_turn(audio[offset : offset + size]) != was_speaking:
                yield "start" if vad.speaking else "end", at
