"""The zarr layout. Nothing else knows a path inside it."""
