"""The second stage: training the generator, and inpainting with it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from trainers.engine.batches import Batch
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.model import read_reference
from trainers.engine.optimizers import Optim
from trainers.engine.trainer import Facts, Media, Prepared, Scores, Update
from trainers.errors import JobError
from trainers.video_inpainting.clips import Clips
from trainers.video_inpainting.config import VideoInpaintingConfig
from trainers.video_inpainting.data import Data
from trainers.video_inpainting.evaluation import Measured, protocol
from trainers.video_inpainting.filling import fill_flows, propagate
from trainers.video_inpainting.flow.warping import Flows
from trainers.video_inpainting.importing import import_published, part_of
from trainers.video_inpainting.losses import Adversarial, hole_and_valid
from trainers.video_inpainting.networks.discriminator import Discriminator
from trainers.video_inpainting.networks.flow_completion import FlowCompleter
from trainers.video_inpainting.networks.generator import Generator
from trainers.video_inpainting.networks.i3d import I3d
from trainers.video_inpainting.networks.lpips import Lpips
from trainers.video_inpainting.prediction import Prediction
from trainers.video_inpainting.previews import LATER_FRAME, flow_picture, moving_picture, picture
from trainers.video_inpainting.stage import Stage
from trainers.video_inpainting.streaming import Frame, Settings, complete_flows, inpaint

LONGEST_PROPAGATION = 100


class VideoInpainting(Stage[VideoInpaintingConfig]):
    """The facts say which discriminator and flow completer a checkpoint holds, if any."""

    @classmethod
    def prepare(cls, config: VideoInpaintingConfig, context: Context) -> Prepared[Data]:
        prepared = super().prepare(config, context)
        networks = {
            "discriminator": config.discriminator,
            "flow_completer": context.earlier_facts.get("flow_completer"),
        }
        return replace(prepared, facts=prepared.facts | networks)

    def __init__(self, config: VideoInpaintingConfig, facts: Facts) -> None:
        super().__init__(config, facts)
        self.generator = Generator(config.width_factor, config.blocks, config.start_from_fill)
        kind = facts["discriminator"]
        self.discriminator = None if kind == "none" else Discriminator(kind, config.width_factor)
        self.flow_completer: FlowCompleter | None = None
        self.lpips: Lpips | None = None
        self.i3d: I3d | None = None
        self._build_flow_completer()

    def _build_flow_completer(self) -> None:
        if settings := self.facts["flow_completer"]:
            self.flow_completer = FlowCompleter(**settings)
            self.freeze("flow_completer", saved=True)

    @classmethod
    def import_weights(cls, config: VideoInpaintingConfig, path: Path, context: Context) -> Weights:
        weights = import_published(path, {"optimG": "generator", "optimD": "discriminator"})
        if path == context.task.weights and not part_of(weights, "generator"):
            raise JobError(
                "bad_weights",
                "these weights hold only a discriminator; name the generator as weights, "
                "and these as config.discriminator_weights",
            )
        return weights

    def _take(self, weights: Weights, *networks: str) -> None:
        """Load some of the networks, and leave the others as they are."""
        tensors = {k: v for k, v in self.saved_tensors().items() if k.split(".")[0] not in networks}
        for network in networks:
            tensors |= part_of(weights, network)
        self.restore(tensors)

    def load_weights(self, weights: Weights) -> list[str]:
        self._take(weights, "generator", "flow_completer")
        config, theirs = self.config, weights.about["facts"]["discriminator"]
        wanted = self.discriminator is not None and config.warm_discriminator
        if wanted and theirs == config.discriminator:
            self._take(weights, "discriminator")
        elif wanted and not config.discriminator_weights:
            return [f"the weights hold no {config.discriminator} discriminator, so it starts anew"]
        return []

    def load_pretrained(self, context: Context) -> None:
        if first_stage := read_reference(context, "flow_completion"):
            self.facts = self.facts | {
                "flow_completer": first_stage.about["facts"]["flow_completer"]
            }
            self._build_flow_completer()
            self._take(first_stage, "flow_completer")
        if self.flow_completer is None:
            context.notice("without config.flow_completion, flow is filled from the holes' borders")
        if file := context.referenced("i3d_weights"):
            self.i3d = I3d.read(file)
            self.freeze("i3d", saved=False)
        if context.task.kind != "train":
            return
        if self.config.perceptual_weight and (file := context.referenced("vgg_weights")):
            self.lpips = Lpips.read(file)
            self.freeze("lpips", saved=False)
        if judge := read_reference(context, "discriminator_weights"):
            if (theirs := judge.about["facts"]["discriminator"]) != self.config.discriminator:
                raise JobError(
                    "weights_mismatch",
                    f"config.discriminator is {self.config.discriminator}, but that of "
                    f"config.discriminator_weights is {theirs}",
                )
            self._take(judge, "discriminator")

    def optimizers(self) -> Mapping[str, Optim]:
        networks = {"generator": self.generator, "discriminator": self.discriminator}
        return {name: Optim(list(each.parameters())) for name, each in networks.items() if each}

    def compilable(self) -> Sequence[nn.Module]:
        """Spectral norm changes the discriminator's state in a hook, so it stays as it is."""
        completing = self.flow_completer.compilable() if self.flow_completer else []
        return [*self.generator.compilable(), *completing, *filter(None, [self.lpips])]

    def complete(self, flows: Flows, masks: Tensor) -> Flows:
        if self.flow_completer is None:
            return fill_flows(flows, masks)
        completed: Flows = self.flow_completer(flows, masks).completed
        return completed

    @torch.no_grad()
    def _propagate(self, clips: Clips) -> tuple[Tensor, Tensor, Flows]:
        """The frames, what is left of their holes, and the completed flow."""
        frames, masks, flows = clips
        local = flows.forward.shape[1] + 1
        completed = self.complete(flows, masks[:, :local])
        updated, unfilled = frames * (1 - masks), masks.clone()
        updated[:, :local], unfilled[:, :local] = propagate(
            frames[:, :local], masks[:, :local], completed, self.config.interpolation
        )
        return updated, unfilled, completed

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        config, clips = self.config, Clips.of(batch)
        frames, masks, _ = clips
        updated, unfilled, flows = self._propagate(clips)
        painted = self.generator(updated, masks, unfilled, flows)
        hole, valid = hole_and_valid(painted, frames, masks)
        values = {"hole_loss": config.hole_weight * hole, "valid_loss": config.valid_weight * valid}
        if self.lpips:
            values["perceptual_loss"] = config.perceptual_weight * self.lpips(painted, frames)
        game = Adversarial(config.adversarial_loss)
        if self.discriminator:
            composite = torch.lerp(frames, painted, masks)
            fooled = game.generator(self.discriminator(composite))
            values["adversarial_loss"] = config.adversarial_weight * fooled
        loss = torch.stack(list(values.values())).sum()
        update("generator", loss)
        if self.discriminator:
            real = game.real(self.discriminator(frames))
            fake = game.fake(self.discriminator(composite.detach()))
            update("discriminator", (real + fake) / 2)
            values |= {"discriminator_real": real, "discriminator_fake": fake}
        return {"loss": loss, **values}

    def measure(self, frames: list[Frame]) -> Measured:
        measured, count = Measured(), len(frames)
        completed = list(complete_flows(frames, count, self.complete, count))
        settings = protocol(self.config.interpolation)
        painted = list(inpaint(completed, count, self.generator, settings))
        measured.add_frames(painted, frames)
        measured.add_flows(completed, frames)
        if self.i3d:
            truth = torch.stack([frame.pixels for frame in frames])
            measured.features = self.i3d.describe(truth), self.i3d.describe(torch.stack(painted))
        return measured

    def inpaint_stream(self, frames: Iterable[Frame], count: int) -> Iterator[Tensor]:
        config = self.config
        settings = Settings(
            propagation_length=min(config.subvideo_length, LONGEST_PROPAGATION),
            subvideo_length=config.subvideo_length,
            neighbor_length=config.neighbor_length,
            ref_stride=config.ref_stride,
            interpolation=config.interpolation,
            whole_bytes=True,
        )
        completed = complete_flows(frames, count, self.complete, config.subvideo_length)
        return inpaint(completed, count, self.generator, settings)

    def predict(self, context: Context, folder: Path) -> Scores:
        job = Prediction(self.config, context)
        painted = self.inpaint_stream(job.frames(), job.count)
        with self.calling(job.advance):
            job.write_video(painted, folder, self.config.fps, self.config.save_frames)
        return job.summary()

    def preview(self, context: Context) -> Mapping[str, Media]:
        clips, local = Clips.of(self.preview_batch(context)), self.config.local_frames
        frames, masks, truth = clips
        updated, unfilled, flows = self._propagate(clips)
        painted = self.generator(updated, masks, unfilled, flows)
        panels = [each[0, :local] for each in (frames * (1 - masks), frames, updated, painted)]
        return {
            "first_frame": picture(*(panel[0] for panel in panels)),
            "later_frame": picture(*(panel[min(LATER_FRAME, local - 1)] for panel in panels)),
            "flow": flow_picture(truth.forward[0, 0], flows.forward[0, 0], masks[0, 0]),
            "clip": moving_picture(*panels),
        }
