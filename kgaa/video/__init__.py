"""Decoding: files, cameras and streams. Only this package knows PyAV and decord."""
