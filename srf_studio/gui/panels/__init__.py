"""The side panels and the other widgets around the canvas."""
