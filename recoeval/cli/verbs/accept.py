"""Make a finished run the baseline that later runs are compared with."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from recoeval.cli.arguments import Parser
from recoeval.config.validation import stored_drift
from recoeval.core.errors import Exit, InputError
from recoeval.drift.baseline import baseline_of
from recoeval.drift.baseline_file import read_baseline
from recoeval.drift.store import LOCAL, baseline_path, write_baseline
from recoeval.records.baseline import Baseline
from recoeval.records.job_folder import read_job, read_verdict
from recoeval.render.blocks import number, printable
from recoeval.runner.run_folder import job_folders, latest_run


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("accept", __doc__)
    parser.add_argument("run", nargs="?", type=Path, help="a run or job folder; default the latest")
    parser.add_argument("--local", action="store_true", help=f"write to {LOCAL}, which git ignores")
    options = parser.parse_args(arguments)
    run_folder = options.run or latest_run("accept")
    # Everything is checked before anything is written.
    chosen: dict[Path, tuple[Path, Path, Baseline]] = {}
    replaced: dict[Path, dict[str, float | None]] = {}
    for name, job_folder in job_folders(run_folder).items():
        if job_folder is None:
            cause = f"{name} did not finish, so this sweep cannot become the baseline"
            raise InputError(cause, str(run_folder), "run it again, or accept one job's folder")
        destination, baseline = _baseline_from(job_folder, options.local)
        path = baseline_path(destination, baseline.head.name)
        if path in chosen:
            raise InputError(
                f"several jobs of this sweep share the baseline {baseline.head.name}",
                str(run_folder),
                f"name one job's folder: recoeval accept {shlex.quote(str(chosen[path][0]))}",
            )
        if path.exists():
            replaced[path] = read_baseline(path).head.measures
        chosen[path] = job_folder, destination, baseline
    if not chosen:
        raise InputError("every job of this run was skipped", str(run_folder), "run one that fits")
    for path, (job_folder, destination, baseline) in chosen.items():
        write_baseline(destination, baseline, replace=True)
        print(printable(f"Accepted {job_folder} as {path}"))
        for name, new in baseline.head.measures.items():
            if (old := replaced.get(path, {}).get(name, new)) != new:
                print(printable(f"{name}: {number(old)} -> {number(new)}"))
    return Exit.DONE


def _baseline_from(folder: Path, is_local: bool) -> tuple[Path, Baseline]:
    results = read_job(folder)
    if not results.report.is_sound:
        raise InputError(
            f"a run with the status {results.report.status} cannot become a baseline",
            str(folder),
            "accept a run that answered every query and broke no rule",
        )
    name = read_verdict(folder).baseline.name
    baseline = baseline_of(results, name, redact=results.redact)
    return LOCAL if is_local else stored_drift(results.config).dir, baseline
