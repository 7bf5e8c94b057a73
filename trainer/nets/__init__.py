"""Networks. Each is built from a `PolicySpec`, and from nothing else."""
