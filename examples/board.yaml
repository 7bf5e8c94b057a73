# For turn-based games in which both sides see everything. Use the model with Deterministic Inference on.
# The schedules stretch to max_steps, so set that, or --max-steps, before you start.
default_settings:
  trainer_type: ppo
  max_steps: 10000000
  time_horizon: 256
  summary_freq: 200000
  checkpoint_interval: 2000000
  hyperparameters:
    batch_size: 1024
    buffer_size: 8192
    num_epoch: 2
    learning_rate: 0.003
    lambd: 0.8
    shared_critic: true
    beta: 0.3  # High, so that self-play keeps visiting the positions that a strange rival would lead to.
    beta_end: 0.2
  network_settings:
    hidden_units: 128
    num_layers: 3
    normalize: true
  reward_signals:
    extrinsic: {gamma: 1.0}
  self_play:
    save_steps: 250000
    swap_steps: 1000
    window: 4
    keep_old: 4
    play_against_latest_model_ratio: 0.9
