"""Values and interfaces that the other packages share. Their docstrings are the contracts between those packages."""
