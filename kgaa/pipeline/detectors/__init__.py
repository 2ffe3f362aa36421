"""The networks that ``--detector`` names: from a frame to its boxes."""
