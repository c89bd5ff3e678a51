"""A file for each prediction method, with all of its forms."""
