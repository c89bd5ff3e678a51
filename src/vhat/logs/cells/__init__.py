"""The second stage of reading: from a table's columns to codes, numbers, flags and times."""
