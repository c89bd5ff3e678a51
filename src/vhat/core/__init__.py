"""The vocabulary that sources and methods share."""
