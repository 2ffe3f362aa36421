"""The standard protocol, its metrics and the baselines."""
