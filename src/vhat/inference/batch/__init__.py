"""Values in a table that solve linear equations, as those of MC and batch TD do."""
