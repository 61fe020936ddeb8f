"""Records the looks and exports of YAWL's interfaces. The services record what changes."""

from marina.runtime.retry import ignoring_refusals
from marina_router.services import audit
from marina_router.services.cases import case_number
from marina_router.yawl.calls import Call

# By action, the field that names the case or its item. The log gateway's are in `records_of`.
_LOOKS = {
    **dict.fromkeys(("getCaseData", "getCaseState", "getWorkItemInstanceSummary"), "caseID"),
    **dict.fromkeys(("getWorkItem", "getChildren", "getStartingDataSnapshot"), "workItemID"),
    "getParameterInstanceSummary": "workItemID",
    **dict.fromkeys(("", "getLiveItems", "getWorkItemsWithIdentifier"), ""),
    **dict.fromkeys(("getWorkItemsForService", "getCaseInstanceSummary"), ""),
    **dict.fromkeys(("getAllRunningCases", "getCasesForSpecification"), ""),
    **dict.fromkeys(("getSpecificationCaseIDs", "getNetInstancesOfSpecification"), ""),
    **dict.fromkeys(("getAllCasesStartedByService", "getAllCasesCancelledByService"), ""),
    "getTaskInstancesForTask": "",
}
_EXPORTS = {
    "exportCaseState": "caseID",
    **dict.fromkeys(("exportAllCaseStates", "getCompleteCaseLogsForSpecification"), ""),
    **dict.fromkeys(("getSpecificationXESLog", "getAccounts", "getClientAccount"), ""),
    **dict.fromkeys(("getPassword", "getYAWLServices"), ""),
}
RECORDED_READS = _LOOKS | _EXPORTS


async def record_read(call: Call, action: str) -> None:
    """Call it once one of `RECORDED_READS` has its reply, and before that is sent."""
    number = 0
    if field := RECORDED_READS[action]:
        with ignoring_refusals():
            number = case_number(call.form.get(field, "").partition(":")[0])
    if action in _EXPORTS:
        await audit.export(call.tenant, action, number)
    else:
        audit.look(call.tenant, number)
