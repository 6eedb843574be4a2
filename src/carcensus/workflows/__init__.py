"""Whole jobs made of the other commands."""
