"""Experiments: methods side by side, and the book's figures."""
