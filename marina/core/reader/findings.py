"""What is wrong with a file. Faults are collected, so that one refusal names them all."""

from marina.core.refusals import Cause, Fault, Refusal

_MOST_FAULTS = 50
_MOST_WARNINGS = 100
_FAULTS_IN_MESSAGE = 5


class Findings:
    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.warnings: list[str] = []

    def fault(self, element: str, line: int | None, message: str) -> None:
        self.faults.append(Fault(message, element, line or 0))
        if len(self.faults) == _MOST_FAULTS:
            self.refuse_if_faulty()

    def warn(self, line: int | None, message: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings.append(f"Line {line}: {message}")

    def refuse_if_faulty(self) -> None:
        if not self.faults:
            return
        faults = tuple(sorted(self.faults, key=lambda fault: fault.line))
        shown = " ".join(f"At line {f.line}: {f.message}" for f in faults[:_FAULTS_IN_MESSAGE])
        rest = len(faults) - _FAULTS_IN_MESSAGE
        more = f" There {'is' if rest == 1 else 'are'} at least {rest} more." if rest > 0 else ""
        raise Refusal(Cause.INVALID, f"The specification is not valid. {shown}{more}", faults)
