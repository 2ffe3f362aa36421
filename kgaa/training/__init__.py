"""Data sets, simulated sightings, losses and the training loop."""
