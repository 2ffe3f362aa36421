"""From a data set to a checkpoint: examples, losses, the loop and calibration."""
