"""Labels texts with a language model, and selects the texts to annotate."""
