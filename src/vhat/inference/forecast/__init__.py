"""Forecasts for open episodes, from what followed like moments of other episodes."""
