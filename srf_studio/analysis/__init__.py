"""Image measurements: orientation, statistics, noise and quality metrics."""
