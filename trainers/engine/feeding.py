"""Copying the next step's batch to a GPU while it works on this one."""

from collections import deque

import torch

from trainers.engine.batches import Parts, moved

#: How far the host may run ahead of the GPU. Each of these steps holds its batch there.
STEPS_AHEAD = 2


class Feeder:
    def __init__(self) -> None:
        self._copies, self._work = torch.cuda.Stream(), torch.cuda.current_stream()
        self._queued: deque[torch.cuda.Event] = deque()

    def __call__(self, parts: Parts) -> Parts:
        self._queued.append(self._work.record_event(torch.cuda.Event(blocking=True)))
        if len(self._queued) > STEPS_AHEAD:
            self._queued.popleft().synchronize()
        with torch.cuda.stream(self._copies):
            parts = [(samples, moved(batch, self._work.device)) for samples, batch in parts]
        self._work.wait_stream(self._copies)
        for _, batch in parts:
            for tensor in batch.values():
                tensor.record_stream(self._work)
        return parts
