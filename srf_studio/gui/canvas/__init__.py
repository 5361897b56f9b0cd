"""The image canvas: panning, zooming, before/after comparison and pointer tools."""
