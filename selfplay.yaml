# 2 v 2 soccer by self-play. docs/settings.md lists every key, and `trainer init` writes a file for your own scene.
env_settings:
  env_path: builtin:soccer  # Delete this line to train in the Unity editor.

# These apply to every Behavior Name. Settings for one go under `behaviors:`, as in ML-Agents.
default_settings:
  trainer_type: poca
  max_steps: 4000000
  time_horizon: 64
  summary_freq: 100000
  hyperparameters:
    batch_size: 2048
    buffer_size: 16384
    num_epoch: 2
    learning_rate: 0.002
    beta: 0.01
  network_settings:
    hidden_units: 96
    num_layers: 2
    normalize: true
  reward_signals:
    extrinsic: {gamma: 0.98}
  self_play:
    save_steps: 200000
    team_change: 400000
    swap_steps: 15000
    window: 8
    keep_old: 4
    play_against_latest_model_ratio: 0.7
