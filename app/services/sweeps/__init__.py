"""Sweeps: jobs that differ in a few config values, made and stopped by the server."""
