"""The fields that we read from the Live protocol's server messages. Proto3 JSON omits whatever is false or empty."""

import re

import msgspec
import pybase64
from msgspec import Raw, Struct

from brisvox._types.usage import Usage
from brisvox.providers._codec import Count, split_usage

_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)s")


class _Wire(Struct, rename="camel", gc=False):
    pass


class Blob(_Wire):
    mime_type: str = "audio/pcm"
    data: str = ""

    def audio(self) -> bytes:
        """Raises ``ValueError`` for anything but 24 kHz PCM in base64, of either alphabet and padded or not."""
        if self.mime_type.replace(" ", "") not in ("audio/pcm;rate=24000", "audio/pcm"):
            raise ValueError("not 24 kHz PCM")
        try:
            return pybase64.b64decode(self.data, validate=True)
        except ValueError:
            standard = self.data.replace("-", "+").replace("_", "/")
            return pybase64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)


class _Part(_Wire):
    inline_data: Blob | None = None
    text: str = ""
    thought: bool = False


class _ModelContent(_Wire):
    parts: tuple[_Part, ...] = ()


class _Transcription(_Wire):
    text: str = ""
    finished: bool = False


class Content(_Wire):
    model_turn: _ModelContent | None = None
    input_transcription: _Transcription | None = None
    output_transcription: _Transcription | None = None
    interrupted: bool = False
    generation_complete: bool = False
    turn_complete: bool = False
    turn_complete_reason: str = ""
    interaction_status: str = ""


class FunctionCall(_Wire):
    name: str = ""
    id: str | None = None
    args: Raw = Raw(b"{}")


class _ToolCall(_Wire):
    function_calls: tuple[FunctionCall, ...] = ()


class _Cancellation(_Wire):
    ids: tuple[str, ...] = ()


class _Activity(_Wire):
    type: str = ""


class _GoAway(_Wire):
    time_left: str = ""

    @property
    def seconds(self) -> float:
        duration = _DURATION.fullmatch(self.time_left)
        return float(duration[1]) if duration else 0.0


class _Resumption(_Wire):
    new_handle: str = ""
    resumable: bool = False


class Message(_Wire):
    setup_complete: _Wire | None = None
    server_content: Content | None = None
    tool_call: _ToolCall | None = None
    tool_call_cancellation: _Cancellation | None = None
    voice_activity: _Activity | None = None
    go_away: _GoAway | None = None
    session_resumption_update: _Resumption | None = None
    usage_metadata: Raw = Raw()  # parsed separately, so that a bad count cannot lose the rest of the message


class _ModalityCount(_Wire):
    modality: str = ""
    token_count: Count = 0


class Tokens(_Wire):
    prompt_token_count: Count = 0
    prompt_tokens_details: tuple[_ModalityCount, ...] = ()
    cached_content_token_count: Count = 0
    cache_tokens_details: tuple[_ModalityCount, ...] = ()
    tool_use_prompt_token_count: Count = 0
    thoughts_token_count: Count = 0
    response_token_count: Count = 0
    response_tokens_details: tuple[_ModalityCount, ...] = ()
    candidates_token_count: Count = 0  # Vertex AI's names for the two above
    candidates_tokens_details: tuple[_ModalityCount, ...] = ()

    def usage(self) -> Usage:
        written = self.response_tokens_details or self.candidates_tokens_details
        return Usage(input_text=self.tool_use_prompt_token_count, output_text=self.thoughts_token_count) + split_usage(
            input=_all_and_audio(self.prompt_token_count, self.prompt_tokens_details),
            cached=_all_and_audio(self.cached_content_token_count, self.cache_tokens_details),
            output=_all_and_audio(self.response_token_count or self.candidates_token_count, written),
        )


def _all_and_audio(total: int, shares: tuple[_ModalityCount, ...]) -> tuple[int, int]:
    audio = sum(share.token_count for share in shares if share.modality == "AUDIO")
    return max(total, sum(share.token_count for share in shares)), audio  # the parts may not add up to the total


read_message = msgspec.json.Decoder(Message).decode
read_tokens = msgspec.json.Decoder(Tokens, strict=False).decode  # counts may be strings
