"""The fuzz targets, without the fuzzer, so that they cannot fall behind the code."""

from random import Random

import pytest

from fuzz.mutation import mutate
from fuzz.targets import NAMES, load


@pytest.mark.parametrize("name", NAMES)
def test_a_target_gets_through_to_a_result_and_survives_mutated_seeds(name):
    target, random = load(name), Random(0)

    results = [target.run(seed) for seed in target.seeds]
    assert results[0]
    if name in ("server", "settings", "stored", "driver"):
        assert all(results)

    for seed in target.seeds * 10:
        target.run(mutate(seed, target.seeds, random))
