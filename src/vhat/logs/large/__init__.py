"""Logs that are too large for memory."""
