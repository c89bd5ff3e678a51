"""The entry points that join a source to a method."""
