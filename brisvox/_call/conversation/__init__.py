"""The state of a conversation, and every decision about it. Start with ``state.py``."""
