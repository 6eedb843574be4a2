"""The report and the local app."""
