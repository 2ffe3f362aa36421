"""Evidence in, forecast out. Nothing here reads a file."""
