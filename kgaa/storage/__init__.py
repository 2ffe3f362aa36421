"""What kgaa keeps on disk: the cache, downloads, checkpoints and feature files."""
