"""The scan: planning chunks, running them on Dask, storing the rows."""
