"""Games that need no Unity, and a client that plays any `BaseEnv` over Unity's protocol."""
