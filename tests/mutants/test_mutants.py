import pytest

from tests.mutants.faults import MUTANTS, ROOT


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_a_mutant_still_fits_the_source(mutant):
    source = (ROOT / "brisvox" / mutant.file).read_text("utf-8")
    mutated = mutant.apply(source)

    assert mutated != source
    compile(mutated, mutant.file, "exec")
