"""The last stage of reading: from rows to episodes."""
