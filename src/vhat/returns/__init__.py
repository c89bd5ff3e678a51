"""Returns and other learning targets."""
