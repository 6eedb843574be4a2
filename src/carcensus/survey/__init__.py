"""The survey store, and the scan that fills it."""
