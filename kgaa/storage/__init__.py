"""Everything that touches a file: videos, the cache, downloads and checkpoints."""
