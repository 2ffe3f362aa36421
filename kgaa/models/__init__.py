"""The networks and the runtimes that execute them. They take tensors, never paths."""
