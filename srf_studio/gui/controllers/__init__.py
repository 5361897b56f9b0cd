"""Controllers, each of which adds its actions, tools and panels to the main window."""
