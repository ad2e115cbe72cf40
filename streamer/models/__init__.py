"""Inference, for all series at once. Nothing here trains, and nothing here imports torch."""
