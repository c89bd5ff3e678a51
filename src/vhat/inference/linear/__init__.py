"""Values that are linear in features, by least squares."""
