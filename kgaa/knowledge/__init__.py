"""The knowledge graph: its type, its file format and the kitchen graph."""
