"""What methods share: from a `Task`, through passes over the episodes, to a `Fit` and its intervals."""
