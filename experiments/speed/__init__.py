"""Training and extraction speed beside PyTorch. Run `python -m experiments.speed`."""
