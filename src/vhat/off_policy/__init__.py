"""Methods that estimate one policy from experience that another gathered."""
