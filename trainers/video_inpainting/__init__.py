"""Video inpainting after ProPainter (Zhou et al. 2023): flow completion, then a generator."""
