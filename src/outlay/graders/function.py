"""The `python` mode: a function of the user's grades one field."""

from outlay.core.errors import quoted
from outlay.core.plan import Case, Expectation
from outlay.core.round import Attempt, FieldScore
from outlay.files.node import Node
from outlay.graders.grader import ABSENT, ABSENT_DETAIL, Grader, GraderError, GraderServices, field_of


def file_of(function: str) -> str:
    """The file of `module:function`, from the suite's folder."""
    module = function.rpartition(":")[0]
    return module if module.endswith(".py") else module.replace(".", "/") + ".py"


async def _grade(expected: Expectation, case: Case, attempt: Attempt, services: GraderServices) -> FieldScore:
    if (value := field_of(attempt.output, expected.field)) is ABSENT:
        return FieldScore(expected.field, expected.mode, False, detail=ABSENT_DETAIL)
    match returned := await services.call_function(expected.argument, case, value):
        case bool(passed):
            return FieldScore(expected.field, expected.mode, passed)
        case [bool(passed), str(detail)]:
            return FieldScore(expected.field, expected.mode, passed, detail=detail)
    raise GraderError(f"{expected.argument} returned {quoted(returned)}, not True, False or (passed, reason)")


FUNCTION = Grader("function", Node.string, grade_in_round=_grade)
