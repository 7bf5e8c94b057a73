# For games with hidden cards, bluffing or cycles, where the best play is a mixed one. Use the model with
# Deterministic Inference off. The schedules stretch to max_steps, so set that, or --max-steps, before you start.
# The rating counts wins and not stakes, so take the final model, and judge it by the payoff in `trainer eval`.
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
    beta: 0.12  # Entropy and the magnet together keep play from circling.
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
    # An equilibrium is a best reply to itself, not to its past. The few other games feed the rating.
    play_against_latest_model_ratio: 0.9
    draw_margin: 0.001  # A small pot is still a win.
