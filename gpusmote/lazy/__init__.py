"""SMOTE over Dask arrays and frames."""
