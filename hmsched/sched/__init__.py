"""Orders in which a graph's steps can run, and lower bounds on their peaks."""

from hmsched.sched.hierarchical import hierarchical
from hmsched.sched.hierarchy import Cell, Hierarchy, describe_hierarchy
from hmsched.sched.orders import file_order, reverse_post_order
from hmsched.sched.schedule import Schedule

__all__ = ["Cell", "Hierarchy", "Schedule", "describe_hierarchy", "file_order", "hierarchical", "reverse_post_order"]
