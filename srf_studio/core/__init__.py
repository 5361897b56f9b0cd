"""Basic types and utilities that every other package may import."""
