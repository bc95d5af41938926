"""The agent's side: audio on its way to the caller, and how much of it was heard."""
