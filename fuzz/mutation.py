"""Mutations that keep an input's structure. Changing bytes alone seldom leaves JSON that gets past the parser."""

import json
import re
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

_ODD_VALUES = [
    *(b"null", b"true", b"0", b"-1", b"0.5", b"1e308", b"1e999", b"nan", b"inf", b"9" * 19, b"9" * 400, b"9" * 4400),
    *(b'""', b'" "', b'"\\u0000"', b'"\\ud800"', b'"\xff"', '"²٣"'.encode(), b'"-1"', b'"%b"' % (b"9" * 4400)),
    *(b"[]", b"{}", b"[null]", b"[[]]", b"[{}]", b"[" * 1500 + b"]" * 1500, b'{"a":' * 1100 + b"0" + b"}" * 1100),
]
_SCALAR = re.compile(rb'"[^"\n]*"|\b\d[\d.]*|true|false')
_HOLE = "\0hole"


def mutate(data: bytes, seeds: Sequence[bytes], random: Random) -> bytes:
    """Add, repeat or remove a line, or change one value in it. The seeds are a store of parts."""
    lines, donor = data.split(b"\n"), random.choice(random.choice(seeds).split(b"\n"))
    at = random.randrange(len(lines))
    match random.randrange(8):
        case 0 | 1:
            lines.insert(at, donor)
        case 2:
            lines[at:at] = [random.choice(lines)] * random.choice([1, 1, 5, 60])
        case 3:
            del lines[at]
        case _:
            value = random.choice(random.choice([_ODD_VALUES, _SCALAR.findall(donor) or _ODD_VALUES]))
            lines[at] = _with_value(lines[at], value, random)
    return b"\n".join(lines)


def _with_value(line: bytes, value: bytes, random: Random) -> bytes:
    try:
        tree = json.loads(line)
        parent, key = random.choice(list(_places(tree)))
        if random.random() < 0.2:
            del parent[key]
        else:
            parent[key] = _HOLE
        return json.dumps(tree).encode().replace(json.dumps(_HOLE).encode(), value)
    except (ValueError, IndexError, RecursionError):  # not a JSON object: TOML, say, or a header
        if not (scalars := list(_SCALAR.finditer(line))):
            return line + value
        old = random.choice(scalars)
        return line[: old.start()] + value + line[old.end() :]


def _places(tree: Any) -> Iterator[tuple[Any, Any]]:
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from _places(tree[key])


def dictionary(seeds: Sequence[bytes]) -> str:
    """The seeds' words, in libFuzzer's format."""
    words = {word for seed in seeds for word in re.findall(rb"[\w$./-]{3,60}", seed)}
    return "".join(f'"{word.decode()}"\n' for word in sorted(words))
