"""Runs: the training loop, its workers, metrics and the control service."""
