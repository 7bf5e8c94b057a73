"""Playing: agents in slots, batched inference, and the store of what is learned from."""
