"""Whole commands: each takes the lock and a cluster if it needs them, and calls the stages in order."""
