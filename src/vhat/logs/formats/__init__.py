"""The first stage of reading: from each kind of file or frame to a table."""
