"""The stages of a run. Each plans its work by shard, on the client, and holds the task that does it."""
