"""The caller's side: audio on its way to the provider, and the turns in it."""
