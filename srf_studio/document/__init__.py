"""The Qt-independent model of an open image: original, history, masks and project file."""
