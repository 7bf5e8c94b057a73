"""PettingZoo environments as a `BaseEnv`."""
