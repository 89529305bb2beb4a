"""Text to motion in plain PyTorch. As in MotionDiffuse, batches are not sorted by length."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmarks.data.peer import Peer
from trainers.engine.trainer import Scores
from trainers.text_to_motion.captions import Caption
from trainers.text_to_motion.evaluator.trainer import load_evaluator
from trainers.text_to_motion.features import joint_positions
from trainers.text_to_motion.losses import summed_error
from trainers.text_to_motion.networks import Text, real_frames
from trainers.text_to_motion.rendering import render
from trainers.text_to_motion.text.encoders import HashedWords

BATCH, PROMPT_FRAMES = 32, 40


class Motion(Peer):
    trainer_name, samples, score = "text_to_motion", 48, "diversity"
    scoring: ClassVar = {"batch_size": BATCH, "replications": 5, "multimodality_captions": 0}
    helpers: ClassVar = {"evaluator": "motion_evaluator"}

    @staticmethod
    def adapt(dataset: Path) -> None:
        """No two captions are alike."""
        for file in dataset.glob("texts/*.txt"):
            file.write_text(file.read_text().replace(".#", f" in take {file.stem}.#"))

    @staticmethod
    def write_inputs(dataset: Path, scale: int) -> tuple[Path, dict[str, Any]]:
        texts = (f"a person walks {at} steps" for at in range(scale))
        return dataset, {"prompts": [{"text": text, "length": PROMPT_FRAMES} for text in texts]}

    def clips(self, *splits: str) -> list[tuple[np.ndarray, list[Caption]]]:
        ids = [id for split in splits for id in (self.dataset / f"{split}.txt").read_text().split()]
        return [
            (
                np.load(self.dataset / f"new_joint_vecs/{id}.npy"),
                [
                    Caption(*line.split("#")[:2])
                    for line in (self.dataset / f"texts/{id}.txt").read_text().splitlines()
                ],
            )
            for id in ids
        ]

    def prepare(self) -> Any:
        motions, captions = zip(*self.clips("train", "val", "test"), strict=True)
        texts = [caption.text for each in captions for caption in each]
        tokens = [each.tokens.half() for each in HashedWords()(texts, self.device)]
        frames = torch.from_numpy(np.concatenate(motions))
        lengths = list(map(len, motions)), list(map(len, tokens))
        return frames, frames.mean(0), frames.std(0), texts, torch.cat(tokens), lengths

    def read(self, texts: Sequence[str]) -> Text:
        encoded = HashedWords()(texts, self.device)
        tokens = pad_sequence([each.tokens.float() for each in encoded], True).to(self.device)
        last = torch.tensor([each.pool for each in encoded], device=self.device)
        return self.model.denoiser.read(tokens, last, real_frames(last + 1, tokens.shape[1]))

    def generate(self, texts: Sequence[str], lengths: list[int]) -> list[np.ndarray]:
        model, guidance = self.model, self.config.guidance_scale
        told, untold = self.read(texts), self.read([""] * len(texts))
        real = real_frames(torch.tensor(lengths, device=self.device), max(lengths))

        def denoise(noisy: Tensor, level: int) -> Tensor:
            levels = torch.full((len(real),), level, device=self.device)
            answer: Tensor = model.denoiser(noisy, levels, real, told)
            if guidance == 1:
                return answer
            return model.denoiser(noisy, levels, real, untold).lerp(answer, guidance)

        noise = torch.randn(*real.shape, len(model.scaling.mean), device=self.device)
        sampled = model.diffusion.sample(denoise, noise, self.config.sampling_steps, 0)
        motions = model.scaling.restore(sampled.cpu().numpy())
        return [motion[:length] for motion, length in zip(motions, lengths, strict=True)]

    def loss(self, texts: Sequence[str], motions: Sequence[np.ndarray]) -> float:
        model, lengths = self.model, torch.tensor(list(map(len, motions)), device=self.device)
        clean = torch.from_numpy(model.scaling.normalise(motions, int(lengths.max())))
        clean, levels = clean.to(self.device), torch.randint_like(lengths, model.diffusion.levels)
        given = clean, lengths, self.read(texts), levels, torch.randn_like(clean)
        return float(summed_error(model.denoiser, model.diffusion, *given) / lengths.sum())

    def evaluate(self) -> Scores:
        evaluator, clips = load_evaluator(self.context), self.clips("test")
        assert evaluator
        rng, runs, losses = np.random.default_rng(0), [], []

        def draw(clip: tuple[np.ndarray, list[Caption]]) -> tuple[np.ndarray, Caption]:
            return clip[0][: len(clip[0]) // 4 * 4], clip[1][rng.integers(len(clip[1]))]

        for replication in range(self.config.replications):
            embedded, hits = [], []
            order = torch.utils.data.RandomSampler(clips)
            for rows in torch.utils.data.BatchSampler(order, min(BATCH, len(clips)), True):
                motions, captions = zip(*(draw(clips[row]) for row in rows), strict=True)
                texts = [caption.text for caption in captions]
                if not replication:
                    losses.append(self.loss(texts, motions))
                made = self.generate(texts, list(map(len, motions)))
                embedded.append([evaluator.motions(made), evaluator.motions(motions)])
                gaps = evaluator.captions(captions)[:, None] - np.array(embedded[-1])[:, None]
                nearest = np.linalg.norm(gaps, axis=-1).argmin(-1)
                hits.append((nearest == np.arange(len(rows))).mean(1))
            fake, real = np.concatenate(embedded, axis=1)
            one, other = np.cov(fake.T), np.cov(real.T)
            shared = np.sqrt(np.linalg.eigvals(one @ other).real.clip(0)).sum()
            fid = np.square(fake.mean(0) - real.mean(0)).sum() + np.trace(one + other) - 2 * shared
            spread = np.linalg.norm(rng.permutation(fake) - rng.permutation(fake), axis=1).mean()
            runs.append([fid, spread, *np.mean(hits, axis=0)])
        names = "fid", "diversity", "r_precision_1", "real_r_precision_1"
        return dict(zip(names, np.mean(runs, axis=0), strict=True)) | {"loss": np.mean(losses)}

    def predict(self) -> None:
        model, texts = self.model, [prompt.text for prompt in self.config.prompts]
        for start in range(0, len(texts), BATCH):
            batch = texts[start : start + BATCH]
            for at, motion in enumerate(self.generate(batch, [PROMPT_FRAMES] * len(batch)), start):
                np.save(self.task.folder / f"{at}.npy", joints := joint_positions(motion))
                film = render(joints, model.scaling.skeleton, model.facts["fps"], texts[at])
                film.write(self.task.folder / f"{at}.mp4")
