# 2 v 2 soccer by self-play. docs/settings.md lists every key, and `trainer init` writes a file for your own scene.
env_settings:
  env_path: builtin:soccer  # Delete this line to train in the Unity editor.

# These apply to every Behavior Name. Settings for one go under `behaviors:`, as in ML-Agents.
default_settings:
  trainer_type: ppo
  max_steps: 6500000
  time_horizon: 16
  summary_freq: 200000
  hyperparameters:
    batch_size: 1024
    buffer_size: 12000
    num_epoch: 2
    learning_rate: 0.003
    beta: 0.003
    lambd: 0.85
    shared_critic: true
    magnet: {strength: 0.1, rate: 0.1}  # docs/league.md compares it with the other ways to steady self-play.
  network_settings:
    hidden_units: 96
    num_layers: 2
    normalize: true
  reward_signals:
    extrinsic: {gamma: 0.97}
  self_play:
    save_steps: 300000
    team_change: 800000
    swap_steps: 4000  # Often, so that each snapshot meets enough rivals to be rated well.
    window: 6
    keep_old: 6
    play_against_latest_model_ratio: 0.7
