"""The stages of a run. Each works out what is missing, and sends `tasks` to the workers to make it."""
