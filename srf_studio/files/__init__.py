"""Reading and writing image files and their metadata."""
