"""Nodes, and the one function that renders them for Python, batches and the window."""
