"""Keeping one provider session open: connecting, retrying, rotating and failing over."""
