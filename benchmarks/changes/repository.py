"""A user's git repository, and the steps that a scenario takes in it."""

import json
import os
import shutil
import site
import subprocess
import sysconfig
import venv
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.changes import data

_CLEARED = ("CI", "GITHUB_", "GITLAB_", "GIT_", "RECOEVAL_", "PYTHONDONTWRITEBYTECODE")
_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{role}_NAME": "Benchmark" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "benchmark@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}
PACKAGES = sysconfig.get_path("purelib", "venv", {"base": ".venv"})


class StepError(Exception):
    """A scenario could not be set up, so it says nothing about the gate."""


@dataclass
class Repository:
    folder: Path
    experiment: str
    port: int
    """Where its service listens, if it has one."""
    variables: dict[str, str] = field(default_factory=dict)
    days: int = data.FIRST_DAYS
    earlier: "Repository | None" = None
    """A copy of the system that the change is better or worse than."""

    def copy(self, folder: Path) -> "Repository":
        shutil.copytree(self.folder, folder, symlinks=True)
        return Repository(folder, self.experiment, self.port, days=self.days)

    @property
    def python(self) -> str:
        return str(self.folder / ".venv/bin/python")

    @property
    def environment(self) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_CLEARED)}
        return {**kept, **_GIT, **self.variables}

    def run(
        self, *command: str, check: bool = True, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=600,
        )
        if check and done.returncode:
            raise StepError(f"{' '.join(command)}: {done.stderr.strip() or done.stdout.strip()}")
        return done

    def git(self, *arguments: str) -> str:
        return self.run("git", *arguments).stdout.strip()

    def recoeval(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.run(self.python, "-m", "recoeval", *arguments, check=check)

    def evaluate(self, *keys: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        with self._service():
            return self.recoeval(f"experiment={self.experiment}", *keys, check=check)

    @contextmanager
    def _service(self) -> Iterator[None]:
        """Serves the work tree's code, as a CI job does before it runs the gate."""
        if not (self.folder / "server.py").exists():
            yield
            return
        command = [self.python, "server.py", str(self.port)]
        with subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE
        ) as server:
            try:
                if not server.stdout.readline():
                    raise StepError("the service did not start")
                yield
            finally:
                server.terminate()

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            # Python would miss an edit that keeps a module's size within one second.
            shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()


Step = Callable[[Repository], object]


def create(folder: Path, experiment: str, port: int) -> Repository:
    """An empty repository, with a virtual environment that also has this one's packages."""
    venv.create(folder / ".venv", symlinks=True)
    repository = Repository(folder, experiment, port)
    shared = "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    ignored = ".venv/\n.cache/\n__pycache__/\noutputs/\nvar/\n"
    repository.write({f"{PACKAGES}/shared.pth": shared, ".gitignore": ignored})
    repository.git("init", "--initial-branch=main")
    return repository


def steps(*parts: Step) -> Step:
    return lambda repository: [part(repository) for part in parts]


def write(name: str, text: str) -> Step:
    return lambda repository: repository.write({name: text})


def write_all(files: Mapping[str, str]) -> Step:
    return lambda repository: repository.write(files)


def append(name: str, text: str) -> Step:
    return lambda repository: repository.write({name: repository.read(name) + text})


def edit(name: str, old: str, new: str) -> Step:
    def step(repository: Repository) -> None:
        text = repository.read(name)
        if old not in text:
            raise StepError(f"{name} does not contain {old!r}")
        repository.write({name: text.replace(old, new)})

    return step


def delete(name: str) -> Step:
    return lambda repository: (repository.folder / name).unlink()


def git(*arguments: str) -> Step:
    return lambda repository: repository.git(*arguments)


def variables(**values: str) -> Step:
    return lambda repository: repository.variables.update(values)


commit = steps(git("add", "--all"), git("commit", "--allow-empty", "--message=Make a change"))


def merged(*parts: Step) -> Step:
    """An earlier pull request: the steps are committed and merged, and a new branch is begun."""
    return steps(
        *parts,
        commit,
        git("switch", "main"),
        git("merge", "--no-ff", "--no-edit", "change"),
        git("switch", "--force-create", "change"),
    )


def later(days: int) -> Step:
    def step(repository: Repository) -> None:
        repository.days += days
        repository.write({"data/orders.csv": data.orders(repository.days)})

    return step


def accept(reason: str | None = None, *, may_be_refused: bool = False) -> Step:
    """Runs the experiment and accepts it. The reason is given if `accept` refuses without one."""

    def step(repository: Repository) -> None:
        repository.evaluate()
        done = repository.recoeval("accept", check=not (reason or may_be_refused))
        if done.returncode and reason:
            repository.recoeval("accept", "--reason", reason)

    return step


def rename_experiment(name: str) -> Step:
    def step(repository: Repository) -> None:
        repository.git(
            "mv", f"experiments/{repository.experiment}.yaml", f"experiments/{name}.yaml"
        )
        repository.git("rm", "-r", f"experiments/baselines/{repository.experiment}")
        repository.experiment = name

    return step


def new_normal(repository: Repository) -> None:
    """From here on, the truth about the change is measured against the present system."""
    repository.earlier = repository.copy(repository.folder.with_name("earlier"))


def install(source: str, module: str) -> Step:
    """Installs a module of the repository as `pip install .` does, with the same records."""

    def step(repository: Repository) -> None:
        origin = {"url": repository.folder.as_uri(), "dir_info": {}}
        files = {
            module: repository.read(f"{source}/{module}"),
            "shop-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: shop\nVersion: 1.0\n",
            "shop-1.0.dist-info/direct_url.json": json.dumps(origin),
        }
        package = Path(module).with_name("__init__.py")
        if (repository.folder / source / package).exists():
            files[str(package)] = ""
        files["shop-1.0.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
        repository.write({f"{PACKAGES}/{name}": text for name, text in files.items()})

    return step


def _checked_out(repository: Repository, revision: str) -> None:
    """Leaves what a CI job has: a detached HEAD, and branches only under `origin`."""
    origin = repository.folder.with_name("origin.git")
    repository.git("clone", "--bare", ".", str(origin))
    repository.git("remote", "add", "origin", origin.as_uri())
    repository.git("fetch", "origin")
    repository.git("switch", "--detach", revision)
    repository.git("branch", "--delete", "--force", "main", "change")


def on_github(repository: Repository) -> None:
    commit(repository)
    _checked_out(repository, "main")
    repository.git("merge", "--no-ff", "--no-edit", "origin/change")
    repository.variables.update(
        CI="true",
        GITHUB_ACTIONS="true",
        GITHUB_EVENT_NAME="pull_request",
        GITHUB_BASE_REF="main",
        GITHUB_HEAD_REF="change",
        GITHUB_REF="refs/pull/1/merge",
        GITHUB_SHA=repository.git("rev-parse", "HEAD"),
    )


def on_gitlab(repository: Repository) -> None:
    commit(repository)
    _checked_out(repository, "change")
    repository.variables.update(
        CI="true",
        GITLAB_CI="true",
        CI_PIPELINE_SOURCE="merge_request_event",
        CI_DEFAULT_BRANCH="main",
        CI_MERGE_REQUEST_TARGET_BRANCH_NAME="main",
        CI_MERGE_REQUEST_DIFF_BASE_SHA=repository.git("merge-base", "HEAD", "origin/main"),
        CI_COMMIT_SHA=repository.git("rev-parse", "HEAD"),
    )


def lfs_files_of_head_only(repository: Repository) -> None:
    """Leaves the earlier versions of LFS files at `origin` alone, as a checkout in CI does."""
    stored = repository.folder / ".git/lfs/objects"
    shutil.move(stored, repository.folder.with_name("origin.git") / "lfs/objects")
    repository.git("lfs", "fetch", "origin", "HEAD")
