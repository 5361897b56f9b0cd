"""Plots: panes that show charts, and the charts of a run and of its noise."""
