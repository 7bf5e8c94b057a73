"""How a policy plays: its use of actions, odd habits, the sensors that it relies on, and timelines of its games."""
