"""The arrays that go into the two models and come out. All of it blocks, and runs in threads."""

from collections.abc import Sequence

import attrs
import numpy as np

from brisvox.audio import PCM_16K, Clip
from brisvox.audio._mel import log_mel
from brisvox.audio._resample import Resampler
from brisvox.audio._samples import Samples, to_samples
from brisvox.listening._onnx import OnnxModel

_TURN_SAMPLES = 8 * PCM_16K.rate


@attrs.define(eq=False)
class SileroMemory:
    """What Silero carries from one window of a call to the next."""

    rate: int
    state: Samples
    context: Samples
    """The last 4 ms of audio."""

    @classmethod
    def blank(cls, rate: int) -> "SileroMemory":
        return cls(rate, np.zeros((2, 128), np.float32), np.zeros(rate // 250, np.float32))


def speech_probabilities(model: OnnxModel, jobs: Sequence[tuple[SileroMemory, list[bytes]]]) -> list[list[float]]:
    """One for each window of each call. A call's windows depend on each other, so they go in successive batches."""
    results: list[list[float]] = [[] for _ in jobs]
    batches: dict[tuple[int, int], list[tuple[SileroMemory, bytes, list[float]]]] = {}
    for (memory, windows), result in zip(jobs, results, strict=True):
        for step, window in enumerate(windows):
            batches.setdefault((step, memory.rate), []).append((memory, window, result))
    for key in sorted(batches):
        memories, pcm, outputs = zip(*batches[key], strict=True)
        for output, probability in zip(outputs, _silero_step(model, memories, pcm), strict=True):
            output.append(probability)
    return results


def _silero_step(model: OnnxModel, memories: Sequence[SileroMemory], windows: Sequence[bytes]) -> list[float]:
    contexts = np.array([memory.context for memory in memories])
    samples = np.hstack([contexts, to_samples(b"".join(windows), "pcm16").reshape(len(windows), -1)])
    states = np.stack([memory.state for memory in memories], axis=1)
    probabilities, states = model.run(input=samples, state=states, sr=np.array(memories[0].rate, np.int64))
    for row, memory in enumerate(memories):
        memory.state = states[:, row]
        memory.context = samples[row, -contexts.shape[1] :]
    return list(probabilities.ravel().tolist())


def turn_features(speech: Clip) -> Samples:
    """Smart Turn's input: the last eight seconds, padded at the start and normalised."""
    resampler = Resampler(speech.format, PCM_16K)
    samples = to_samples(resampler.convert(speech.audio) + resampler.flush(), "pcm16")[-_TURN_SAMPLES:]
    samples = np.pad(samples, (_TURN_SAMPLES - len(samples), 0))
    return log_mel((samples - samples.mean()) / np.sqrt(samples.var() + np.float32(1e-7)))


def finished_probability(model: OnnxModel, speech: Clip) -> float:
    # The output is named "logits", but the sigmoid is in the graph.
    return float(model.run(input_features=turn_features(speech)[np.newaxis])[0].item())
