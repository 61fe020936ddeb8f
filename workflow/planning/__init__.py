"""Plans one case on several cores, after Rauber and Rünger's model of workflow scheduling."""

from workflow.planning.chart import gantt
from workflow.planning.costs import Cost, read_costs
from workflow.planning.planner import MOST_CORES, plan, priorities
from workflow.planning.plans import Plan, Slot

__all__ = ["MOST_CORES", "Cost", "Plan", "Slot", "gantt", "plan", "priorities", "read_costs"]
