"""Data augmentation: new timelines from old ones, a recogniser's mistakes, and simulated detections."""
