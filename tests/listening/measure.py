"""The error rates in docs/listening.md. To tune, run ``python -m tests.listening.measure``: it uses the other clips."""

import math
from collections import defaultdict
from itertools import zip_longest
from statistics import median

import attrs
import numpy as np
import trio
import webrtcvad

from brisvox.audio import MULAW, PCM_16K, pcm16
from brisvox.listening import Listening, SileroVad, SmartTurn
from brisvox.listening._vad import Framer, InlineStream
from tests.listening import scenes
from tests.listening.harness import guard, listen, on_mock_clock
from tests.listening.scenes import RATE, at_level, background_noise, encode, place, trim
from tests.listening.weights import real

AGENT_LEVEL = -20


class PlainWebRtc:
    async def prepare(self):
        pass

    def stream(self, format, judged, count):
        vad = webrtcvad.Vad(2)

        def once_settled(start, end, voiced):
            judged(start, end, voiced and start > 0.3)  # it takes the first frames of any call for speech

        framer = Framer(format, pcm16(format.rate), 0.02)
        return InlineStream(framer, lambda pcm: vad.is_speech(pcm, format.rate), once_settled)


def setups():
    plain = {"min_speech": 0, "min_interruption": 0}
    return {
        "plain WebRTC": Listening(vad=PlainWebRtc(), **plain),
        "default": Listening(echo_guard=True),
        "plain Silero": Listening(vad=real(SileroVad), **plain),
        "Silero": Listening(vad=real(SileroVad), echo_guard=True),
        "Smart Turn": Listening(vad=real(SileroVad), smart_turn=real(SmartTurn)),
    }


@attrs.frozen
class Scene:
    row: str
    heard: np.ndarray
    speech: tuple[float, float] | None = None
    played: np.ndarray | None = None
    busy: bool = True

    def judge(self, listener):
        """Whether the detector was wrong, and if it was right about speech, how long it took to say so."""
        if self.speech is None:
            return bool(listener.starts), None
        start, end = self.speech
        if self.busy:  # a false interruption before the speech is not also counted as a miss
            turns = zip_longest(listener.started_at, listener.stopped_at, fillvalue=math.inf)
            began = next((began for began, ended in turns if began < end + 0.3 and ended > start), None)
            return began is None, began - start if began is not None and began > start else None
        ended = next((ended for ended in listener.stopped_at if ended > start + 0.3), math.inf)
        return ended < end, ended - end if end <= ended < math.inf else None


def _noises(random):
    for _ in range(20):
        yield Scene("false interruption: steady noise", background_noise(random, 4, random.uniform(-50, -32)))
        for kind in ("click", "knock", "cough"):
            heard = place(scenes.burst(random, kind), 1, 2.5) + background_noise(random, 2.5, -60)
            yield Scene(f"false interruption: {kind}", heard)


def _echo_of(random, answer, losses):
    played = at_level(answer, AGENT_LEVEL)
    echo = scenes.echo(random, played, random.uniform(0.02, 0.6), random.uniform(*losses))
    return played, place(echo, 0, 7) + background_noise(random, 7, -60)


def _echoes(random, corpus):
    for losses in ((6, 12), (12, 30)):
        for answer in corpus.answers:
            played, heard = _echo_of(random, answer, losses)
            yield Scene(f"false interruption: echo {losses[0]} to {losses[1]} dB down", heard, played=played)


def _speech(random, clip, start):
    speech = at_level(trim(clip), random.uniform(-28, -20))
    return speech, (start, start + len(speech) / RATE)


def _interruptions(random, corpus):
    for kind, clips in (("word", corpus.words), ("sentence", corpus.sentences)):
        for clip in clips:
            speech, span = _speech(random, clip, random.uniform(0.5, 3))
            heard = place(speech, span[0], 7)
            yield Scene(f"missed {kind}: noisy call", heard + background_noise(random, 7, -42), span)
            for name, losses in (("no echo", (90, 90)), ("echo 12 to 30 dB down", (12, 30))):
                played, echo = _echo_of(random, corpus.answers[random.integers(len(corpus.answers))], losses)
                yield Scene(f"missed {kind}: {name}", heard + echo, span, played)


def _turns(random, corpus):
    for sentence in map(trim, corpus.sentences):
        for name, pause, noise in (("as spoken", 0, -60), ("noisy call", 0, -42), ("0.3 s", 0.3, -60), ("1 s", 1, -60)):
            speech, span = _speech(random, scenes.with_pause(sentence, pause), 1)
            heard = place(speech, 1, span[1] + 3.2)
            heard += background_noise(random, len(heard) / RATE, noise)
            yield Scene(f"turn cut: {name}{' pause put in' if pause else ''}", heard, span, busy=False)


@attrs.define
class Tally:
    wrong: int = 0
    total: int = 0
    delays: list = attrs.Factory(list)

    def __str__(self):
        if not self.total:
            return ""
        return f"{self.wrong}/{self.total}" + (
            f" ({median(self.delays):.2f} s)" if len(self.delays) > self.total / 3 else ""
        )


async def _play(scene, listening, format, tally):
    heard = encode(scene.heard, format)
    if scene.played is not None and (echo_filter := listening.echo_filter(format, format)):
        heard = guard(echo_filter, encode(scene.played, format), heard, format)
    wrong, delay = scene.judge(await listen(listening, heard, format, busy=scene.busy))
    tally.total += 1
    tally.wrong += wrong
    tally.delays += [] if delay is None else [delay]


def measure(listenings, *, held_out):
    """Tallies by row and setup. Every scene is played twice: as 8 kHz mu-law and as 16 kHz PCM."""
    random, corpus = np.random.default_rng(int(held_out)), scenes.corpus(held_out=held_out)
    every_scene = [*_noises(random), *_echoes(random, corpus), *_interruptions(random, corpus), *_turns(random, corpus)]
    table = defaultdict(lambda: {name: Tally() for name in listenings})

    async def play_all(name, format):
        async with trio.open_nursery() as nursery:
            for scene in every_scene:
                if not (scene.busy and listenings[name].smart_turn):  # it has no say in how turns start
                    nursery.start_soon(_play, scene, listenings[name], format, table[scene.row][name])

    for name in listenings:
        for format in (MULAW, PCM_16K):
            on_mock_clock(play_all, name, format)
    print("\n| |", " | ".join(listenings), "|")
    for row, tallies in table.items():
        print("|", row, "|", " | ".join(map(str, tallies.values())), "|")
    return table


if __name__ == "__main__":
    measure(setups(), held_out=False)
