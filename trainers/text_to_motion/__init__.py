"""Motion from a caption by diffusion, and the evaluator that scores it."""
