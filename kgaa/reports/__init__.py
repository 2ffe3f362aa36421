"""Results written out for people."""
