"""What the agent has been asked to say, one thing at a time."""

from collections.abc import Callable
from math import inf

from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.audio_out.utterance import Origin, Utterance
from brisvox._call.requests import Prompt
from brisvox._types.controls import Heard


class PromptQueue:
    """A *reply* is a prompt that the model speaks, and a *clip* one whose audio is given or comes from a voice stage.

    Either begins between turns. A clip may also play as an *aside* while a tool runs, even a tool that a reply called.
    ``voice`` queues a prompt whose exact words the engine is to turn into audio.
    """

    def __init__(self, speech: AgentSpeech, voice: Callable[[Prompt], None]) -> None:
        self._speech = speech
        self._voice = voice
        self._waiting: list[Prompt] = []
        self._reply: Prompt | None = None
        self._clip: Prompt | None = None
        self._clip_utterance: Utterance | None = None
        self.heard_at = -inf
        """When a prompt last played to its end."""
        self._heard_before = 0  # the count of the model's utterances heard, when the reply began

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def pending(self) -> bool:
        return self.under_way or bool(self._waiting)

    @property
    def under_way(self) -> bool:
        return self._reply is not None or self._clip is not None

    @property
    def awaited(self) -> bool:
        return self.pending and any(prompt and prompt.awaited for prompt in (self._reply, self._clip, *self._waiting))

    @property
    def protected(self) -> bool:
        """A protected greeting counts while it waits too, or the caller's "Hello?" would withdraw it."""
        if (self._reply is not None and self._reply.protected) or (self._clip is not None and self._clip.protected):
            return True
        return bool(self._waiting) and any(prompt.protected and prompt.opening for prompt in self._waiting)

    @property
    def opening_waits(self) -> bool:
        return any(prompt.opening for prompt in self._waiting)

    def add(self, prompt: Prompt, *, before_opening: bool = False, first: bool = False) -> None:
        if first:
            self._waiting.insert(0, prompt)
        elif before_opening and self.opening_waits:
            self._waiting.insert(len(self._waiting) - 1, prompt)
        else:
            self._waiting.append(prompt)
        if not prompt.ready:
            self._voice(prompt)

    def withdraw(self, prompt: Prompt, now: float) -> None:
        """Forget a prompt that has not begun, or stop its clip."""
        self.withdraw_waiting(prompt)
        if prompt is self._clip and self._clip_utterance is not None:
            self._speech.stop_clip(self._clip_utterance, now)

    def withdraw_waiting(self, prompt: Prompt) -> None:
        if prompt in self._waiting:
            self._waiting.remove(prompt)
            prompt.finish("unspoken")

    def begin_next(self, now: float) -> Prompt | None:
        """A clip begins to play. For a reply, the caller must ask the model."""
        if self.under_way or not (self._waiting and self._waiting[0].ready):
            return None
        prompt = self._waiting.pop(0)
        if prompt.clip is None:
            self._reply = prompt
            self._heard_before = self._speech.model_utterances_heard
        else:
            self._play(prompt, Origin.CLIP, now)
        return prompt

    def begin_aside(self, now: float) -> bool:
        """A tool's clip goes before the prompts that wait for that tool to end."""
        if self._clip is not None or not self._waiting:
            return False
        prompt = next((prompt for prompt in self._waiting if prompt.by_tool), self._waiting[0])
        if prompt.clip is None:
            return False
        self._waiting.remove(prompt)
        self._play(prompt, Origin.FILLER if prompt.filler else Origin.ASIDE, now)
        return True

    def finish_clip(self, now: float) -> bool:
        """End the clip's prompt, if its audio is over. Returns whether it was."""
        prompt = self._clip
        utterance = self._clip_utterance
        if prompt is None or utterance is None or not utterance.over:
            return False
        self._clip = self._clip_utterance = None
        self._finish(prompt, "unspoken" if not utterance.heard else "cut" if utterance.interrupted else "heard", now)
        return True

    def finish_reply(self, outcome: Heard, now: float) -> bool:
        """End the reply, if there is one. It is "unspoken" if nothing played, whatever ``outcome`` says."""
        if (prompt := self._reply) is None:
            return False
        self._reply = None
        self._finish(prompt, outcome if self._speech.model_utterances_heard > self._heard_before else "unspoken", now)
        return True

    def caller_took_turn(self, now: float) -> list[Prompt]:
        """Returns the openings that had not begun, and now will not."""
        self.finish_clip(now)
        self.finish_reply("cut", now)
        return self.withdraw_openings()

    def withdraw_openings(self) -> list[Prompt]:
        openings = [prompt for prompt in self._waiting if prompt.opening]
        for prompt in openings:
            self.withdraw_waiting(prompt)
        return openings

    def close(self, now: float) -> None:
        self.caller_took_turn(now)
        if self._clip is not None:
            self._clip.finish("cut")
        while self._waiting:
            self.withdraw_waiting(self._waiting[0])

    def _play(self, prompt: Prompt, origin: Origin, now: float) -> None:
        assert prompt.clip is not None
        self._clip = prompt
        self._clip_utterance = self._speech.play(prompt.clip, prompt.text, now, Origin.KEYS if prompt.keys else origin)

    def _finish(self, prompt: Prompt, outcome: Heard, now: float) -> None:
        prompt.finish(outcome)
        if outcome == "heard" and not (prompt.filler or prompt.keys):
            self.heard_at = now
