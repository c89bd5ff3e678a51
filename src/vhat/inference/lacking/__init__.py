"""What a state lacks: candidates for it, and the share of the error that each removes."""
