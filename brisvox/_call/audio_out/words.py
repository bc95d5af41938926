"""Which words of an utterance were heard. Providers give no word timings, so this is an estimate."""

import re

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han are written without spaces
_WORD = re.compile(f"\\s*(?:[{_UNSPACED}]|[^\\s{_UNSPACED}]+)")
_LETTERS_PER_SECOND = 15


def _letters(word: str) -> int:
    return 3 if "\u3040" <= word[-1] <= "\u9fff" else len(word)  # such a character is a syllable


def split_heard(text: str, heard: float, total: float, *, whole: bool) -> tuple[str, str]:
    """Cut ``text`` between words at ``heard`` of ``total`` seconds.

    Unless the audio is ``whole``, the text may be far ahead of it, so an ordinary speaking rate is a second limit.
    """
    words = _WORD.findall(text.strip())
    budget = sum(map(_letters, words)) * heard / total if total else 0.0
    if not whole:
        budget = min(budget, heard * _LETTERS_PER_SECOND)
    kept = 0
    for word in words:
        budget -= _letters(word)
        if budget < -1e-6:
            break
        kept += 1
    return "".join(words[:kept]), "".join(words[kept:]).lstrip()
