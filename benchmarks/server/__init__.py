"""The server beside its peers: python -m benchmarks.server --help"""
