"""Runs many tasks, each in its own checkout, on this machine or on a Dask cluster."""
