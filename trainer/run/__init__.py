"""Runs: the training loop, its workers, playback, metrics and the control service."""
