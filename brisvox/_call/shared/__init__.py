"""What every other part of the engine uses: the current agent and session, the history and the reporter."""
