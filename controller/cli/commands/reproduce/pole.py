from typing import Any

from controller.cli.options import Json, Overwrite, emit
from controller.cli.study import Budget, Dask, Jobs, Out, Seeds


def command(
    seeds: Seeds = 10,
    out: Out = None,
    budget: Budget = None,
    jobs: Jobs = None,
    dask: Dask = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The SRV paper's nine pole variants: its Tables 3 and 4 and Figures 3 and 4."""
    from controller.learning.paper.reproduce import reproduce_pole

    result = reproduce_pole(seeds, out, budget, jobs, dask, overwrite)
    emit(result, as_json, _text(result["variants"], result["t_tests"]))


def _text(variants: list[dict[str, Any]], tests: list[dict[str, Any]]) -> str:
    lines = [f"{'Table 3':38}converged   passed  95% interval  starts held  paper"]
    for row in variants:
        interval = "{:.0f}-{:.0f}%".format(*row["interval_percent"])
        converged, passed = (f"{row[key]}/{row['seeds']}" for key in ("converged", "passed"))
        lines.append(
            f"{row['name']:38}{converged:>9}{passed:>9}{interval:>14}"
            f"{row['held_percent']:12.0f}%{row['paper_percent']:6}%"
        )
    if variants[0]["seeds"] < 2:  # A t-test needs a spread.
        return "\n".join(lines)
    lines += ["", f"{'Table 4, against SWS-SWS':38} p, steps   p, CPU  paper"]
    for test in tests:
        lines.append(
            f"{test['variants'][0]:38}{test['steps_p_percent']:8.1f}%{test['cpu_p_percent']:8.1f}%"
            "  {}, {}".format(*test["paper"])
        )
    return "\n".join(lines)
