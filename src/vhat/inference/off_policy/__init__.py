"""Values of another policy than the one that gathered the episodes."""
