"""Judge whether a dataset's new frames look like its earlier ones, and whether any frames were lost.

In: each dataset's totals, and the last finished run. Out: findings with examples, and figures for gates.
Health is judged in every run, but only the shards that changed are read. The signs are in `health_signs/`.

- `stage.py`: judge every dataset of a run
- `earlier_run.py`: find the run to compare a dataset with
- `changes.py`: which frames arrived, and which left
- `dataset_check.py`, `tasks.py`: make one dataset's findings, on the client and on the workers
- `kinds.py`: every kind of finding: the signs, the checks of a study, losses and faults
"""
