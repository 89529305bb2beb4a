"""What a forkserver imports, once for all of its job processes."""

from importlib import import_module

from trainers.imports import uncollected
from trainers.registry import TRAINERS

with uncollected():
    import_module("trainers.engine.run")
    import_module("torch._dynamo")  # Or each job's first optimizer would.
    import_module("trainers.engine.checkpoints").versions()
    for descriptor in TRAINERS.values():
        import_module(descriptor.trainer.partition(":")[0])
