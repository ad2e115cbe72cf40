"""Streaming traffic forecasts and bandwidth grants."""
