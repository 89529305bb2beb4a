"""The first stage: training the network that completes flow inside holes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from trainers.engine.batches import Batch, Draws, Keys
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.trainer import Facts, Media, Prepared, Scores, Update
from trainers.video_inpainting import losses
from trainers.video_inpainting.clips import Clips
from trainers.video_inpainting.config import FlowCompletionConfig
from trainers.video_inpainting.data import Data
from trainers.video_inpainting.evaluation import Measured
from trainers.video_inpainting.flow.edges import motion_edges
from trainers.video_inpainting.flow.warping import Flows, under_flows
from trainers.video_inpainting.importing import import_published
from trainers.video_inpainting.networks.flow_completion import FlowCompleter
from trainers.video_inpainting.prediction import Prediction
from trainers.video_inpainting.previews import LATER_FRAME, edge_picture, flow_picture
from trainers.video_inpainting.stage import Stage
from trainers.video_inpainting.streaming import Frame, complete_flows


def with_edges(batch: Batch) -> Batch:
    """Adds the edge targets, (batch, time, direction, 1, height, width)."""
    edges = [
        torch.from_numpy(motion_edges(flow.numpy())) for flow in batch["flows"].cpu().unbind(2)
    ]
    return batch | {"edges": torch.stack(edges, dim=2)}


class FlowCompletion(Stage[FlowCompletionConfig]):
    @classmethod
    def prepare(cls, config: FlowCompletionConfig, context: Context) -> Prepared[Data]:
        prepared = super().prepare(config, context)
        # What the second stage needs to build this network.
        network = {"width_factor": config.width_factor, "start_from_fill": config.start_from_fill}
        return replace(prepared, facts=prepared.facts | {"flow_completer": network})

    def __init__(self, config: FlowCompletionConfig, facts: Facts) -> None:
        super().__init__(config, facts)
        self.flow_completer = FlowCompleter(config.width_factor, config.start_from_fill)

    @classmethod
    def import_weights(cls, config: FlowCompletionConfig, path: Path, context: Context) -> Weights:
        return import_published(path, {"optimG": "main"})

    def compilable(self) -> Sequence[nn.Module]:
        return self.flow_completer.compilable()

    def load(self, keys: Keys, draws: Draws) -> Batch:
        return with_edges(super().load(keys, draws))

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        frames, masks, flows = Clips.of(batch)
        completion, earlier_and_later = self.flow_completer(flows, masks), under_flows(frames)
        terms = []
        for direction, holes in enumerate(under_flows(masks)):
            truth, (predicted, completed) = flows[direction], (f[direction] for f in completion)
            under, target = earlier_and_later[direction], earlier_and_later[1 - direction]
            errors = losses.hole_and_valid(predicted, truth, holes)
            found = self.flow_completer.edgeDetector(predicted)
            terms.append(
                [
                    torch.stack([*errors, *losses.smoothness(completed, holes)]).sum(),
                    losses.census(completed, truth, holes, under, target),
                    losses.edge_loss(found, batch["edges"][:, :, direction].float(), holes),
                ]
            )
        flow, warp, edge = map(torch.add, *terms)
        values = {
            "flow_loss": self.config.flow_weight * flow,
            "warp_loss": self.config.warp_weight * warp,
            "edge_loss": self.config.edge_weight * edge,
        }
        loss = torch.stack(list(values.values())).sum()
        update("main", loss)
        return {"loss": loss, **values}

    def complete(self, flows: Flows, masks: Tensor) -> Flows:
        completed: Flows = self.flow_completer(flows, masks).completed
        return completed

    def measure(self, frames: list[Frame]) -> Measured:
        measured, count = Measured(), len(frames)
        measured.add_flows(list(complete_flows(frames, count, self.complete, count)), frames)
        return measured

    def predict(self, context: Context, folder: Path) -> Scores:
        job, length = Prediction(self.config, context), self.config.subvideo_length
        with self.calling(job.advance):
            job.write_flows(complete_flows(job.frames(), job.count, self.complete, length), folder)
        return job.summary()

    def preview(self, context: Context) -> Mapping[str, Media]:
        batch = self.preview_batch(context)
        _, masks, flows = Clips.of(batch)
        edges = with_edges(batch)["edges"].to(masks).unbind(2)
        at = 0, min(LATER_FRAME, self.config.local_frames - 2)
        predicted = self.flow_completer(flows, masks).predicted
        previews: dict[str, Media] = {}
        for name, truth, result, edge, holes in zip(
            Flows._fields, flows, predicted, edges, under_flows(masks), strict=True
        ):
            found = self.flow_completer.edgeDetector(result)
            previews[f"flow_{name}"] = flow_picture(truth[at], result[at], holes[at])
            previews[f"edges_{name}"] = edge_picture(edge[at], found[at], holes[at])
        return previews
