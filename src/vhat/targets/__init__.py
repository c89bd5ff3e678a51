"""What values are moved toward: returns, with their discounts and importance ratios."""
