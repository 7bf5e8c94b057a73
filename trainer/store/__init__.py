"""What a run keeps on disk. Nothing that is loaded here runs code."""
