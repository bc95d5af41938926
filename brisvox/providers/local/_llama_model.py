"""A chat model on CTranslate2. Everything here blocks."""

import json
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import attrs
import ctranslate2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from brisvox._types.entries import AgentTurn, Entry
from brisvox._types.usage import Usage
from brisvox.errors import ProviderError
from brisvox.providers.local._messages import Message, to_messages
from brisvox.providers.local._shared import THREADS
from brisvox.providers.local._stages import ChatRequest, ChatResult

MAX_ANSWER_TOKENS = 96
MAX_INSTRUCTION_TOKENS = 2048
MAX_HISTORY_CHARACTERS = 1000
"""The model reads the history again for every answer, so a longer one makes the caller wait longer."""
MAX_CACHED_PROMPTS = 4
"""CTranslate2 never drops a cached prompt, and instructions may differ for every call."""

# Without an example of a short reply, a model this small has little to say to a statement.
_EXAMPLE: list[Message] = [
    {"role": "user", "content": "It has been a long day."},
    {"role": "assistant", "content": "That sounds tiring. I am glad that you called."},
]


class LlamaModel:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "tokenizer_config.json").read_bytes())
        special_tokens = {key: config.get(key) or "" for key in ("bos_token", "eos_token")}
        special_tokens = {
            key: token["content"] if isinstance(token, dict) else token for key, token in special_tokens.items()
        }
        template = config.get("chat_template") or (folder / "chat_template.jinja").read_text("utf-8")
        self._template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(
            template, special_tokens
        )
        self._end = special_tokens["eos_token"]
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self._generator = ctranslate2.Generator(str(folder), compute_type="int8", intra_threads=THREADS)
        self._cached: set[tuple[str, ...]] = set()
        self._generator.generate_batch(
            [self._tokens([{"role": "user", "content": "Hi"}])], max_length=1, include_prompt_in_result=False
        )

    def answer(self, request: ChatRequest) -> Generator[str | ChatResult]:
        """The answer's text, a token at a time, and then its result."""
        system, *history = to_messages(attrs.evolve(request, entries=tuple(_whole_sentences(request.entries))))
        prompt = self._tokens([system, *_EXAMPLE, *_recent(history)])
        static = self._cacheable(self._tokens([system, *_EXAMPLE], add_generation_prompt=False), prompt)
        steps = self._generator.generate_tokens(
            prompt[len(static) :],
            static_prompt=static or None,
            max_length=MAX_ANSWER_TOKENS,
            end_token=self._end,
            repetition_penalty=1.1,
            suppress_sequences=[self._echo_of(history[-1]["content"])],
        )
        decoder = self._tokenizer.decode_stream(skip_special_tokens=True)
        count = 0
        with closing(steps):
            for step in steps:
                count += 1
                yield decoder.step(step.token_id) or ""
        usage = Usage(input_text=len(prompt) - len(static), cached_text=len(static), output_text=count)
        yield ChatResult(cut_short=count >= MAX_ANSWER_TOKENS, usage=usage)

    def _tokens(self, messages: list[Message], *, add_generation_prompt: bool = True) -> list[str]:
        text = self._template.render(messages=messages, add_generation_prompt=add_generation_prompt)
        return self._tokenizer.tokenize(text, add_special_tokens=False)

    def _echo_of(self, text: str) -> list[str]:
        """How an answer would begin if it only read ``text`` back."""
        return [*self._tokenizer.tokenize(text[:100], add_special_tokens=False), self._end][:5]

    def _cacheable(self, instructions: list[str], prompt: list[str]) -> list[str]:
        """The start of ``prompt`` whose state the generator may keep."""
        if len(instructions) > MAX_INSTRUCTION_TOKENS:
            remedy = "shorten them, or use a chat endpoint"
            raise ProviderError(f"the instructions exceed {MAX_INSTRUCTION_TOKENS} tokens: {remedy}", permanent=True)
        if prompt[: len(instructions)] != instructions:
            return []
        if len(self._cached) < MAX_CACHED_PROMPTS:
            self._cached.add(tuple(instructions))
        return instructions if tuple(instructions) in self._cached else []


def _whole_sentences(entries: tuple[Entry, ...]) -> Iterator[Entry]:
    """Cut the agent's turns to whole sentences. A small model imitates an answer that was cut off in mid-sentence."""
    for entry in entries:
        if not isinstance(entry, AgentTurn):
            yield entry
        elif end := max(map(entry.text.rfind, ".!?")) + 1:
            yield AgentTurn(entry.text[:end])


def _recent(history: list[Message]) -> list[Message]:
    """The last message, cut if it must be, and as many whole exchanges before it as fit."""
    last = history[-1] | {"content": history[-1]["content"][-MAX_HISTORY_CHARACTERS:]}
    kept = [last]
    characters_left = MAX_HISTORY_CHARACTERS - len(last["content"])
    for message in reversed(history[:-1]):
        characters_left -= len(message["content"]) + 20  # the template's own tokens
        if characters_left < 0:
            break
        kept.insert(0, message)
    return kept[1:] if kept[0]["role"] == "assistant" else kept
