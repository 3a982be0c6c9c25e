"""Reading a finished run.

- `runs.py` has `Results`, which is one recorded run.
- `lazy.py` shows a run as an xarray Dataset, with the help of `array_layout.py` and `array_values.py`.
- `compare.py` compares two runs, and `gates.py` holds a run to the bounds that its job sets.
- `export.py` and `export_files.py` export pictures, and `export_video.py` exports videos.
- `export_zarr.py` writes a zarr export, and `zarr_target.py` puts it in the place of an earlier one.
"""
