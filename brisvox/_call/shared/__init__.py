"""What every other part of the engine uses: the history, the reporter and the current session."""
