"""A self-play trainer for Unity games. The supported Python interface is `trainer.api`."""
