"""Area estimates, spatial statistics, prediction and validation."""
