"""How much explainers vary from run to run."""
