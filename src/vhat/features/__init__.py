"""Features of states, for values that are linear in them."""
