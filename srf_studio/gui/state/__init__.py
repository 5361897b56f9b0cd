"""The window's models. Each one owns its fields: read them freely, and change them by method."""
