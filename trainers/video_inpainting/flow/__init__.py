"""Optical flow: estimating, storing and following it."""
