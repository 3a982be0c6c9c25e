"""The zarr store that holds all frames, masks and results. No other package knows a path inside the store.

- `objects.py` reads and writes bytes, on a disk or in a bucket. `arrays.py` makes zarr arrays of bytes.
- `partial_reads.py` decompresses only some rows of such an array.
- `groups.py` has the `Store`, which reads and writes whole groups. `keys.py` makes the groups' names.
- `tables.py` keeps tables in groups, `schema.py` declares their columns, and `shards.py` lists the tables.
- `runs.py`, `attempts.py` and `health.py` are the records of runs and removals.
- `out.py` and `links.py` tie a store to its output folder, which is called OUT.
- `lock.py` and `lease.py` admit one writer at a time.
- `format1.py` has all that only stores of format 1 need, and `in_memory.py` is the store of a dry run.
"""
