"""Forecasts from frames as they come, without the cache."""
