"""The round loop, and runs of it."""

from banditlab.simulation.online import Simulation, simulate

__all__ = ["Simulation", "simulate"]
