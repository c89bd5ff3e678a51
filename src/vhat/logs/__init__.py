"""Episodes from files and data frames."""
