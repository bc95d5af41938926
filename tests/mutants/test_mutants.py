from tests.mutants.mutations import mutants_of

SOURCE = """
def late(self, now):
    self.count("é", now)
    return not self.done and (now
        >= self.due + 1)
"""


def test_each_mutant_is_valid_python_with_one_fault():
    mutants = list(mutants_of(SOURCE))

    assert [mutant.new for mutant in mutants] == [
        *("pass", "now >= self.due + 1", "not self.done", "self.done", "now < self.due + 1", "self.due - 1")
    ]
    for mutant in mutants:
        compile(mutant.source, "mutant", "exec")
        assert mutant.new in mutant.source
