"""Preparation, evaluation and prediction of every family, beside plain PyTorch."""
