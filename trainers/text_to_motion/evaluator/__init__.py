"""The trainer `motion_evaluator`: networks that embed motions and captions in one space."""
