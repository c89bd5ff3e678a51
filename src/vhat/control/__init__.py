"""Methods that look for the best policy, by learning and by planning."""
