"""A small MuJoCo warehouse with a robot in it, for the demo and the tests."""
