"""A run's history as a page of charts, written to a file or served live."""
