"""Puts graph, memory model, order and arena together into a `Plan`, and checks it."""

from hmsched.planner.options import Options
from hmsched.planner.pipeline import plan, plan_graph
from hmsched.plans.plan import Baseline, Body, PlacedTensor, Plan, Scratch, Step

__all__ = ["Baseline", "Body", "Options", "PlacedTensor", "Plan", "Scratch", "Step", "plan", "plan_graph"]
