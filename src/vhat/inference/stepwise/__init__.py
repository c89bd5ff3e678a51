"""Values that are updated step by step, in a table or as weights of features."""
