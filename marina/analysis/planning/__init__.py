"""Plans one case on several cores, after Rauber and Rünger's model of workflow scheduling."""

from marina.analysis.planning.chart import gantt
from marina.analysis.planning.costs import Cost, read_costs
from marina.analysis.planning.planner import MOST_CORES, plan, priorities
from marina.analysis.planning.plans import Plan, Slot

__all__ = ["MOST_CORES", "Cost", "Plan", "Slot", "gantt", "plan", "priorities", "read_costs"]
