"""The cached stages, from a clip to the evidence that a model reads."""
