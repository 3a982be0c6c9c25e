"""One verdict a run, from the frames that arrived and those that were there."""
