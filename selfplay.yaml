# 2 v 2 soccer by self-play. `trainer init` writes such a file for your own scene.
env_settings:
  env_path: builtin:soccer  # Delete this line to train in the Unity editor.

# These apply to every Behavior Name. Settings for one go under `behaviors:`, as in ML-Agents.
default_settings:
  recipe: auto  # The trainer chooses how to learn. Any key of docs/settings.md that you add wins.
  max_steps: 3000000
