"""Coverage-guided fuzzing of everything that Brisvox parses. Run ``python -m fuzz --help``."""
