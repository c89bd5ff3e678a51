"""Conditions and formulas on a log's rows."""
