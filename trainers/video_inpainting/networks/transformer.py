"""The mask-guided sparse transformer.

Tokens stand for overlapping 7×7 patches. Unfolding patches before a linear layer is a strided
convolution, and folding them after one is its transpose; both are run as such, so the patches
are never written out.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PATCH, STRIDE, PADDING = 7, 3, 3
WINDOW = WINDOW_ROWS, WINDOW_COLUMNS = 5, 9
POOL = 4
HEADS = 4

Size = tuple[int, int]


class Split(nn.Linear):
    """From (frames, channels, height, width) to tokens, (frames, rows, columns, dim)."""

    def __init__(self, channels: int, dim: int) -> None:
        super().__init__(channels * PATCH**2, dim)

    def forward(self, maps: Tensor) -> Tensor:
        kernel = self.weight.unflatten(1, (-1, PATCH, PATCH))
        return F.conv2d(maps, kernel, self.bias, STRIDE, PADDING).permute(0, 2, 3, 1)


class Compose(nn.Linear):
    """The reverse of `Split`. Where patches overlap, they add up."""

    def __init__(self, dim: int, channels: int) -> None:
        super().__init__(dim, channels * PATCH**2)

    def forward(self, tokens: Tensor, size: Size) -> Tensor:  # type: ignore[override]
        kernel = self.weight.T.unflatten(1, (-1, PATCH, PATCH))
        rest = [(side - 1) % STRIDE for side in size]
        maps = F.conv_transpose2d(tokens.permute(0, 3, 1, 2), kernel, None, STRIDE, PADDING, rest)
        return maps + _fold_everywhere(self.bias, tokens, size).to(maps.dtype)


def _fold_everywhere(patch: Tensor, tokens: Tensor, size: Size) -> Tensor:
    """The sum of one patch laid down at every token's place."""
    patches = patch[None, :, None].expand(1, -1, tokens.shape[1] * tokens.shape[2])
    return F.fold(patches, size, PATCH, padding=PADDING, stride=STRIDE)


class FusionFeedForward(nn.Module):
    """An MLP whose hidden layer is averaged between overlapping patches (Liu et al. 2021)."""

    def __init__(self, dim: int, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.ModuleDict({"0": Compose(dim, channels)})
        self.fc2 = nn.Sequential(nn.GELU(), Split(channels, dim))

    def forward(self, tokens: Tensor, size: Size) -> Tensor:
        summed = self.fc1["0"](tokens, size)
        overlaps = _fold_everywhere(summed.new_ones(PATCH**2), tokens, size)
        result: Tensor = self.fc2(summed / overlaps)
        return result


class Windows:
    """How a clip's tokens are cut into windows, and which windows hold part of a hole."""

    def __init__(self, masks: Tensor) -> None:
        """masks: (clips, frames, 1, height, width), at the size of the features."""
        touched = F.max_pool2d(masks.amax(1), PATCH, STRIDE, PADDING)
        self.clips, _, self.rows, self.columns = touched.shape
        self.down, self.across = -(-self.rows // WINDOW_ROWS), -(-self.columns // WINDOW_COLUMNS)
        #: (clips, windows)
        self.masked = F.max_pool2d(touched, WINDOW, ceil_mode=True).flatten(1) > 0
        #: (windows, 193): the places in a frame's padded grid that a masked window sees.
        self.surroundings = self._surroundings(masks.device)

    def _surroundings(self, device: torch.device) -> Tensor:
        """A window's own tokens, then those of four diagonally shifted copies that lie outside."""
        rows = torch.arange(self.down * WINDOW_ROWS, device=device)
        columns = torch.arange(self.across * WINDOW_COLUMNS, device=device)
        places = rows[:, None] * len(columns) + columns
        seen = [_cut(places[None, ..., None])[0, ..., 0]]
        dy, dx = (WINDOW_ROWS + 1) // 2, (WINDOW_COLUMNS + 1) // 2
        for y, x in (dy, dx), (dy, -dx), (-dy, dx), (-dy, -dx):
            shifted = _cut(places.roll((-y, -x), (0, 1))[None, ..., None])
            # Seen from its own far corner, each copy overlaps the window at the top left.
            copy = shifted.view(-1, *WINDOW).flip([1] * (y < 0) + [2] * (x < 0))
            seen += [copy[:, -dy:].flatten(1), copy[:, :-dy, -dx:].flatten(1)]
        return torch.cat(seen, dim=1)

    def by_clip(self, frames: Tensor) -> Tensor:
        return torch.unflatten(frames, 0, (self.clips, -1))

    def pad(self, tokens: Tensor) -> Tensor:
        right, bottom = -self.columns % WINDOW_COLUMNS, -self.rows % WINDOW_ROWS
        return F.pad(tokens, (0, 0, 0, right, 0, bottom))

    def join(self, windows: Tensor) -> Tensor:
        """From (frames, windows, tokens, dim) to (frames, rows, columns, dim), without padding."""
        cells = windows.reshape(len(windows), self.down, self.across, *WINDOW, -1)
        return cells.transpose(2, 3).flatten(3, 4).flatten(1, 2)[:, : self.rows, : self.columns]


def _cut(grid: Tensor) -> Tensor:
    """From (frames, rows, columns, dim) to (frames, windows, tokens, dim)."""
    frames, rows, _, dim = grid.shape
    cells = grid.reshape(frames, rows // WINDOW_ROWS, WINDOW_ROWS, -1, WINDOW_COLUMNS, dim)
    return cells.transpose(2, 3).flatten(3, 4).flatten(1, 2)


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Each is (a, b, tokens, dim)."""
    q, k, v = (
        t.flatten(0, 1).unflatten(2, (HEADS, -1)).transpose(1, 2) for t in (queries, keys, values)
    )
    if q.is_cpu and q.requires_grad and q.dtype == torch.bfloat16:
        # There the fused kernel trains at a third of this speed.
        mixed: Tensor = (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1) @ v
    else:
        mixed = F.scaled_dot_product_attention(q, k, v)
    return mixed.transpose(1, 2).reshape(queries.shape)


class SparseAttention(nn.Module):
    """A window with a hole looks around itself, and coarsely everywhere, in every second frame.

    Any other window sees only itself. Both are computed for all windows and one is kept, so that
    no shape depends on the masks.
    """

    def __init__(self, dim: int, parity: int) -> None:
        super().__init__()
        self.parity = parity
        self.key, self.query, self.value, self.proj = (nn.Linear(dim, dim) for _ in range(4))
        self.pool_layer = nn.Conv2d(dim, dim, POOL, POOL, groups=dim)

    def forward(self, tokens: Tensor, windows: Windows) -> Tensor:
        """tokens: (clips × frames, rows, columns, dim)."""
        grid = windows.pad(tokens)
        queries, keys, values = self.query(_cut(grid)), self.key(grid), self.value(grid)
        alone = _attend(queries, _cut(keys), _cut(values))

        def of_key_frames(frames: Tensor) -> Tensor:
            clips = windows.by_clip(frames)
            return clips[:, self.parity % clips.shape[1] :: 2].flatten(0, 1)

        def by_window(frames: Tensor) -> Tensor:
            """From (frames, windows, tokens, dim) to (clips, windows, frames × tokens, dim)."""
            return windows.by_clip(frames).transpose(1, 2).flatten(2, 3)

        def seen(fine: Tensor, coarse: Tensor) -> Tensor:
            places = windows.surroundings
            near = of_key_frames(fine).flatten(1, 2).index_select(1, places.flatten())
            far = coarse[:, None].expand(-1, len(places), -1, -1)
            return by_window(torch.cat([near.unflatten(1, places.shape), far], dim=2))

        pooled = self.pool_layer(of_key_frames(grid).permute(0, 3, 1, 2)).flatten(2).mT
        together = _attend(
            by_window(queries), seen(keys, self.key(pooled)), seen(values, self.value(pooled))
        )
        chosen = torch.where(
            windows.masked[:, None, :, None, None],
            together.unflatten(2, (-1, queries.shape[2])).transpose(1, 2),
            windows.by_clip(alone),
        )
        result: Tensor = self.proj(windows.join(chosen.flatten(0, 1)))
        return result


class Block(nn.Module):
    def __init__(self, dim: int, channels: int, index: int) -> None:
        super().__init__()
        self.attention = SparseAttention(dim, parity=index % 2)
        self.norm1, self.norm2 = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.mlp = FusionFeedForward(dim, channels)

    def forward(self, tokens: Tensor, windows: Windows, size: Size) -> Tensor:
        tokens = tokens + self.attention(self.norm1(tokens), windows)
        result: Tensor = tokens + self.mlp(self.norm2(tokens), size)
        return result


class Transformer(nn.Module):
    def __init__(self, dim: int, channels: int, blocks: int) -> None:
        super().__init__()
        self.transformer = nn.ModuleList(Block(dim, channels, index) for index in range(blocks))

    def forward(self, tokens: Tensor, masks: Tensor) -> Tensor:
        """masks: as for `Windows`."""
        windows, size = Windows(masks), masks.shape[-2:]
        # The residual stream keeps full precision.
        tokens = tokens.float()
        for block in self.transformer:
            tokens = block(tokens, windows, size)
        return tokens
