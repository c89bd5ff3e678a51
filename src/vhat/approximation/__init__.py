"""Values as functions of features, for states that are continuous or too many to count."""
