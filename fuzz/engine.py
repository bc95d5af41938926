"""One target under atheris: ``python -m fuzz.engine TARGET CORPUS [libFuzzer's flags]``."""

import sys
from pathlib import Path
from random import Random

import atheris

from fuzz.mutation import dictionary, mutate
from fuzz.targets import load

name, corpus = sys.argv[1], Path(sys.argv[2])
# The parsing libraries too: their branches lead the way to well-formed input.
with atheris.instrument_imports(include=["brisvox", "h11", "tomllib", "websockets"]):
    target = load(name)
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
        target.run(seed)  # whatever is imported late must be instrumented too


def mutator(data: bytes, max_size: int, seed: int) -> bytes:
    random = Random(seed)
    mutant: bytes = mutate(data, target.seeds, random) if random.random() < 0.5 else atheris.Mutate(data, max_size)
    return mutant[:max_size]


(words := corpus.with_name("dictionary")).write_text(dictionary(target.seeds))
atheris.Setup([sys.argv[0], *sys.argv[2:], f"-dict={words}"], target.run, custom_mutator=mutator)
atheris.Fuzz()
