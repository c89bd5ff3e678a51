"""Monte Carlo for episodes that are still open, without the assumption that states are Markov."""
