"""Tasks that never end: the reward per step, the start of one long run, and values that no end anchors."""
