"""Denoising that uses the neighboring planes of a z-stack or a time series."""
