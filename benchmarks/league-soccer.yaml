# The tuned settings over which benchmarks/league.py varies the league.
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
    magnet: {strength: 0.1, rate: 0.1}
  network_settings:
    hidden_units: 96
    num_layers: 2
    normalize: true
  reward_signals:
    extrinsic: {gamma: 0.97}
  self_play:
    save_steps: 300000
    team_change: 800000
    swap_steps: 4000
    window: 6
    keep_old: 6
    play_against_latest_model_ratio: 0.7
