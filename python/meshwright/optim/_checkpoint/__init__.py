"""Saves and loads, of files and of state_dicts."""
