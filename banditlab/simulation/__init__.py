"""The round loop, and runs of it."""

from banditlab.simulation.checking import check_policy
from banditlab.simulation.online import Simulation, draw_log, simulate
from banditlab.simulation.replaying import Replay, replay

__all__ = ["Replay", "Simulation", "check_policy", "draw_log", "replay", "simulate"]
