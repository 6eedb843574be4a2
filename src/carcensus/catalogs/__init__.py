"""Vehicle classes, their attributes, fleet priors and name matching."""
