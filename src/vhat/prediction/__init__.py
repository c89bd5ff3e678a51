"""Methods that estimate the value of the policy that gathered the experience."""
