"""The engine: one call, between any transport and any provider."""
