"""The stages, from a video file to a forecast."""
