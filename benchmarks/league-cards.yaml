# The tuned settings over which benchmarks/league.py varies the league.
default_settings:
  trainer_type: ppo
  max_steps: 10000000
  time_horizon: 128
  summary_freq: 200000
  checkpoint_interval: 2000000
  hyperparameters:
    batch_size: 2048
    buffer_size: 8192
    num_epoch: 2
    learning_rate: 0.003
    shared_critic: true
    beta: 0.12
    beta_end: 0.04
    magnet: {strength: 1.0, rate: 0.2, span: 0.08}
  network_settings:
    hidden_units: 128
    num_layers: 2
  reward_signals:
    extrinsic: {gamma: 1.0}
  self_play:
    save_steps: 250000
    swap_steps: 500
    window: 8
  
    play_against_latest_model_ratio: 0.9
    draw_margin: 0.001
