# For compare.py. It has only keys that ML-Agents knows, so that both trainers do the same work.
behaviors:
  Soccer:
    trainer_type: poca
    hyperparameters: {batch_size: 2048, buffer_size: 20480, learning_rate: 0.001}
    network_settings: {hidden_units: 128, num_layers: 2}
    max_steps: 100000
    time_horizon: 64
    self_play: {save_steps: 50000, team_change: 200000, swap_steps: 10000}
