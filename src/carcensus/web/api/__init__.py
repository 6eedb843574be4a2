"""The JSON API behind the app: one module for each job."""
