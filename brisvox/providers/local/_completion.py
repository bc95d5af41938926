"""The wire format of a streamed chat completion."""

import attrs
import msgspec

from brisvox._types.usage import Usage
from brisvox.errors import ProviderError
from brisvox.providers.local._messages import to_messages
from brisvox.providers.local._stages import ChatRequest, ChatResult

MAX_TOOL_CALLS = 128


def encode_request(request: ChatRequest, model: str | None) -> bytes:
    body: dict[str, object] = {
        "messages": to_messages(request),
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if model:
        body["model"] = model
    # Tools are withheld rather than forbidden, because Ollama ignores tool_choice.
    if request.tools and request.may_call_tools:
        body["tools"] = [{"type": "function", "function": attrs.asdict(tool)} for tool in request.tools]
    return msgspec.json.encode(body)


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | None = None


class _CallDelta(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function = msgspec.field(default_factory=_Function)


class _Delta(msgspec.Struct):
    content: str | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(msgspec.Struct):
    delta: _Delta = msgspec.field(default_factory=_Delta)
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: object = None


@attrs.define
class _Call:
    index: int | None
    id: str | None
    name: str = ""
    arguments: str = ""


@attrs.define(repr=False)
class Completion:
    """Puts one answer together from the data of its server-sent events."""

    done: bool = False
    _calls: list[_Call] = attrs.Factory(list)
    _finish_reason: str | None = None
    _usage: Usage = attrs.Factory(Usage)

    def feed(self, data: str) -> str:
        """Take one event, and return the text that it adds."""
        self.done |= data.strip() == "[DONE]"
        if self.done or not data:
            return ""
        try:
            chunk = msgspec.json.decode(data, type=_Chunk)
        except (msgspec.DecodeError, RecursionError):
            raise ProviderError("the chat endpoint sent an event that is not part of a chat completion") from None
        if chunk.error:
            raise ProviderError("the chat endpoint reported an error during its answer: see its log")
        if chunk.usage:
            self._usage = Usage(input_text=chunk.usage.prompt_tokens, output_text=chunk.usage.completion_tokens)
        if not chunk.choices:
            return ""
        choice = chunk.choices[0]
        self._finish_reason = choice.finish_reason or self._finish_reason
        for delta in choice.delta.tool_calls or ():
            self._extend_call(delta)
        return choice.delta.content or ""

    def _extend_call(self, delta: _CallDelta) -> None:
        call = next((call for call in reversed(self._calls) if call.index == delta.index), None)
        # Some servers give every call the same index, or none, and others repeat the name and id in every part.
        if call is None or (delta.function.name and call.name and not (delta.id and delta.id == call.id)):
            if len(self._calls) == MAX_TOOL_CALLS:
                raise ProviderError(f"the chat endpoint sent more than {MAX_TOOL_CALLS} tool calls in one answer")
            call = _Call(delta.index, delta.id)
            self._calls.append(call)
        call.name = delta.function.name or call.name
        call.arguments += delta.function.arguments or ""

    def result(self) -> ChatResult:
        if not self.done and not self._finish_reason:
            raise ProviderError("the chat endpoint's answer broke off")
        calls = tuple((call.name, call.arguments or "{}") for call in self._calls)
        return ChatResult(tool_calls=calls, cut_short=self._finish_reason == "length", usage=self._usage)
