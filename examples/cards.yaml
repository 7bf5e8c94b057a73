# For games with hidden cards, bluffing or cycles, where the best play is a mixed one.
# Use the model with Deterministic Inference off.
default_settings:
  recipe: auto
  bluffing: true
  max_steps: 10000000
