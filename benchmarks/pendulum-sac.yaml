# Plain SAC, which both trainers read alike.
default_settings:
  trainer_type: sac
  hyperparameters:
    batch_size: 256
    buffer_size: 50000
    buffer_init_steps: 1000
    steps_per_update: 8
    learning_rate: 0.001
    tau: 0.02
    init_entcoef: 0.2
  network_settings:
    hidden_units: 128
    num_layers: 2
    normalize: true
  max_steps: 50000
  time_horizon: 64
