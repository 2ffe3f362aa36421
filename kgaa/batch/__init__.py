"""The stages on many videos: in this process, in local workers, or on Ray."""
