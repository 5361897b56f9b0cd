"""One codec module for each entry of `formats.FORMATS`, and shared helpers."""
