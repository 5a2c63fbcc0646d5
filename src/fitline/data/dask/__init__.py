"""Tables whose passes run on Dask."""
