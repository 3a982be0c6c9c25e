"""Whole commands: each takes the lock and a cluster if it needs them, and calls the stages in order.

- `pipeline.py` is a run, from start to end. It calls `listing.py` to find the files, `experiment.py` to make
  the masks, and `additions.py` for the later stages. `attempt.py` records a run that does not finish.
- `session.py` gives a command its store, its lock and its cluster. `small_jobs.py` sizes a job for that.
- `prune.py` and `forget.py` decide what is deleted, and `removing.py` asks the user and carries it out.
- Each of the other files is one further command.
"""
