"""Tutti's collectives for Python."""
