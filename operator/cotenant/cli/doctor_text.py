"""A diagnosis for people."""

from cotenant.api.wording import counted
from cotenant.cli.output import Tone, Toned, print_item, print_line
from cotenant.cli.reader_call import first, on_nodes, print_left_out
from cotenant.inspection.doctor.examine import Diagnosis
from cotenant.inspection.doctor.problem import Problem, Severity

_TONES = {"ok": Tone.GOOD, "warning": Tone.WARNING, "error": Tone.BAD, "skipped": Tone.FAINT}
_PROBLEMS_PER_CHECK = 8
_INDENT = " " * 9


def print_diagnosis(diagnosis: Diagnosis, *, verbose: bool) -> None:
    for check in diagnosis.checks:
        print_line(Toned(check.result.ljust(len(_INDENT)), _TONES[check.result]), check.name)
        for problem in first(check.problems, _PROBLEMS_PER_CHECK, verbose=verbose, indent=len(_INDENT)):
            _print_problem(problem, verbose=verbose)
    print_left_out(diagnosis.left_out)
    severities = [problem.severity for check in diagnosis.checks for problem in check.problems]
    found = ", ".join(counted(severities.count(each), each) for each in Severity if each in severities)
    print_line()
    print_line(f"Found {found or 'nothing wrong'}", " in what could be read." if diagnosis.left_out else ".")


def _print_problem(problem: Problem, *, verbose: bool) -> None:
    print_item(_INDENT, Toned(f"{problem.reason}: ", _TONES[problem.severity]), problem.message)
    if problem.nodes:
        print_item(f"{_INDENT}  Where: ", on_nodes(problem.nodes, verbose=verbose))
    print_item(f"{_INDENT}  Mend:  ", problem.remedy)
    if problem.command:
        print_line(f"{_INDENT}  Run:   ", Toned(problem.command, Tone.STRONG))
