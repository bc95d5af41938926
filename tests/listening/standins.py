"""Models that say what a test tells them to."""

import trio


class Judge:
    """Gives ``answers`` in order, repeating the last. An exception is raised."""

    def __init__(self, *answers, takes=0.05):
        self._answers, self._takes = answers, takes
        self.clips = []

    async def prepare(self):
        pass

    async def is_finished(self, clip):
        answer = self._answers[min(len(self.clips), len(self._answers) - 1)]
        self.clips.append(clip)
        await trio.sleep(self._takes)
        if isinstance(answer, Exception):
            raise answer
        return answer


class _Transcriber(Judge):
    __call__ = Judge.is_finished


def hears(*texts, takes=0.05):
    return _Transcriber(*texts, takes=takes)
