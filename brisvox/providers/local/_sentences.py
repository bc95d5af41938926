"""From a chat model's stream of text to pieces that can be read aloud."""

import re
import unicodedata

MAX_PIECE = 200

_HIDDEN = {"<think>": "</think>", "```": "```"}  # a model's reasoning, and code
_OPENER = re.compile("|".join(_HIDDEN))
_SENTENCE_END = re.compile(r"""[.!?…]["'”)*_]*(?=\s)|[\u3002\uff01\uff1f\n]""")
_NOT_AN_END = re.compile(r"(?:(?<![\w°])(?:Mrs?|Ms|Dr|Prof|St|Mt|vs|etc|[A-Z]|[a-z]\.[a-z])|^\s*\d+)\.\Z")
_CLAUSE_END = re.compile(
    r"[,;:](?=\s)|(?=\s(?:and|but|or|so|because|that|which|who|when|while|if|with|about|for|from|to|in|of)\s)"
)
_MARKUP = (
    (re.compile(r"!?\[([^\]]*)\]\([^)]*\)"), r"\1"),  # links
    (re.compile(r"^\s*(?:#+|[-*+•>])\s"), ""),  # headings, bullets and quotations
    (re.compile(r"(?<=\d)\s?\*\s?(?=\d)"), " \N{MULTIPLICATION SIGN} "),
    (re.compile(r"</?[a-zA-Z][^<>]*>|[_|\[\]]"), " "),
    (re.compile(r"[*`]|~~|[\u200d\u20e3\ufe0f\U0001f3fb-\U0001f3ff]"), ""),  # emphasis, and what joins emoji
)


def speakable(text: str) -> str:
    """``text`` without Markdown and emoji. Empty if no word is left."""
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    text = "".join(c for c in text if c == "°" or c.isspace() or unicodedata.category(c) not in ("So", "Cc", "Cs"))
    return " ".join(text.split()) if any(map(str.isalnum, text)) else ""


class Sentences:
    """The default ``Splitter``: one sentence a piece, of 200 characters at most.

    An answer's first piece may be only a clause, because the caller is waiting for it. Markdown, emoji, code blocks and
    ``<think>`` blocks are left out.
    """

    def __init__(self) -> None:
        self._text = ""
        self._closer = ""
        self._first = True

    def feed(self, text: str) -> list[str]:
        """Take more of the answer, and return the pieces that are now whole."""
        self._text += text
        pieces = []
        while (raw := self._take()) is not None:
            if piece := speakable(raw):
                pieces.append(piece)
                self._first = False
        return pieces

    def flush(self) -> list[str]:
        """The answer has ended: return what is left of it."""
        return self.feed("\n")

    def _take(self) -> str | None:
        """Remove and return the next piece of raw text, if it is whole."""
        if self._closer:
            _, closed, rest = self._text.partition(self._closer)
            if not closed:
                self._text = self._text[-len(self._closer) :]
                return None
            self._text = rest
            self._closer = ""
        opener = _OPENER.search(self._text)
        end = self._end_of_piece(self._text[: opener.start()] if opener else self._text)
        if end:
            raw = self._text[:end]
            self._text = self._text[end:]
            return raw
        if opener:
            raw = self._text[: opener.start()]
            self._text = self._text[opener.end() :]
            self._closer = _HIDDEN[opener[0]]
            return raw
        return None

    def _end_of_piece(self, text: str) -> int:
        head = text[:MAX_PIECE]
        ends = [match.end() for match in _SENTENCE_END.finditer(head) if not _NOT_AN_END.search(head[: match.end()])]
        if self._first:
            ends += [match.end() for match in _CLAUSE_END.finditer(head) if _is_clause(head[: match.end()])]
        if ends:
            return min(ends)
        if len(text) <= MAX_PIECE:
            return 0
        return head.rfind(" ") + 1 or MAX_PIECE


def _is_clause(text: str) -> bool:
    """Long enough to cover the time that the next piece takes, and not in the middle of a link."""
    return len(text.split()) >= (3 if text.endswith(tuple(",;:")) else 5) and "[" not in text
