"""One loop for every trainer: precision, devices, data, logging, checkpoints and stopping."""
