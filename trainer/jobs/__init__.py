"""The work of the commands that join runs, games and files: what `cli` and `api` both call."""
