"""A small MuJoCo warehouse with a robot in it, for the demo and the tests."""

import os

# MuJoCo chooses its renderer when it is imported. This one needs no display and no GPU.
os.environ.setdefault("MUJOCO_GL", "osmesa")
