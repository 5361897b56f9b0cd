"""Batch processing: apply one recipe to many files."""
