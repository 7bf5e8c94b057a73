"""Learning from rollouts: PPO, MA-POCA, SAC, reward signals and cloning."""
