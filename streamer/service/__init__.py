"""Kafka, wire formats, snapshots, metrics and the trainer process: the live driver of the engine."""
