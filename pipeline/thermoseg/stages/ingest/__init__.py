"""Ingest: a dataset's files become shards.

In: each dataset's settings, and the listing of its files.
Out: blocks of frames and of reference masks, a catalogue for each shard, and notes on the skipped files.
Redone: for a shard whose files' paths, sizes, stamps or fields have changed, and for all shards when the
settings for reading change or somebody is forgotten. A file that has only moved is not decoded again.

stage.py runs these steps:
1. shard_planning.py lists the dataset page by page, and cutting.py cuts the files into shards.
2. task_planning.py makes an `IngestTask` (task.py) for each changed shard, with hashing.py and
   moved_files.py. excerpts.py spreads recordings over the workers.
3. cataloguing.py carries out those tasks. files.py opens files, frame_files.py and mask_files.py store
   their pixels, and earlier.py finds what is stored already.
4. findings.py reports refused files and wrong settings.
"""
