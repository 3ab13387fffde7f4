"""Divides the calls to the user's own system among workers, for `shards=N`.

Only the calls leave this process. A worker asks here for candidates and for model replies, and its
replies are gathered as those of one process are, so the report does not depend on N.
"""

import logging
import pickle
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from recoeval.adapters.asking import known_ids
from recoeval.adapters.options import AdapterSettings, PythonSettings
from recoeval.adapters.own_system import Collector, OwnSystem, Replies
from recoeval.adapters.python_system import portable, write_events
from recoeval.cases.text.conversations import CONVERSATION_ID
from recoeval.hosting.channel import PlainReader
from recoeval.hosting.hosts import Sources, current_logs, hosted, used_sources, watching_programs
from recoeval.hosting.launch import Launch
from recoeval.hosting.recording import stamp
from recoeval.hosting.source_log import SourceLog
from recoeval.io.files import write_atomic
from recoeval.model.arrays import Ints
from recoeval.model.case import CONVERSATION, Case, Queries, Run
from recoeval.model.context import Activity, Candidates, Context
from recoeval.model.errors import IncompleteError, InputError, RecoevalError
from recoeval.model.hashing import Digest, hash_path
from recoeval.model.job import OWN_TYPES, Job, Label, System
from recoeval.model.provider import Provider, ProxyFault
from recoeval.model.records.outcome import Failure
from recoeval.model.secrets import hide_settings, known_secrets
from recoeval.pipeline.evaluation.proxying import proxy_to
from recoeval.pipeline.launching import Mailbox, Workers

logger = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")
_RERUNS = 2
_PROVIDERS_METHODS = {name for name, own in vars(Provider).items() if callable(own)} - {"map"}


@dataclass
class Shards:
    """How one measurement is divided. `programs` is the log of the files that its commands use.

    Finished shards are stored in the folder `kept`, under names that cover `resume_key`.
    """

    count: int
    workers: Workers
    job: Job
    launch: Launch
    programs: SourceLog
    kept: Path | None
    resume_key: str

    def build(self, part: Any, context: Context, system: System, case: Case) -> Any:
        """Build a retriever or a strategy. A built-in one stays in this process."""
        if self.count > 1 and isinstance(part, AdapterSettings):
            return _Divided(self, part, context, system, case)
        return part.build(context)


@dataclass(frozen=True)
class _Shard:
    """A worker's queries. With `is_ordered`, some of them follow on from others."""

    number: int
    queries: Queries
    depth: int | None
    batch_size: int
    is_ordered: bool


@dataclass
class _Answered:
    """A shard's replies, and what its worker saw. `why_whole` is a reason not to divide."""

    replies: Replies = ()
    error: IncompleteError | None = None
    why_whole: str | None = None
    seconds: float = 0.0
    activity: Activity = field(default_factory=Activity)
    logs: Sequence[SourceLog] = ()
    read_candidates: bool = False
    used_the_proxy: bool = False
    proxy_faults: Sequence[ProxyFault] = ()


class _Divided:
    """The user's retriever or strategy, with its calls made by workers."""

    def __init__(
        self, shards: Shards, part: AdapterSettings, context: Context, system: System, case: Case
    ) -> None:
        self._shards, self._part, self._context = shards, part, context
        self._system, self._case, self._provider = system, case, context.provider
        self._whole: OwnSystem | None = None
        self._made: dict[Hashable, tuple[Lock, list[Any]]] = {}
        self._logs = [shards.programs, *current_logs()[:1]]
        self._round, self._has_served, self._has_scanned = 0, False, False

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        return self._collect(queries, depth).run()

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        return self._collect(queries, candidates).after(candidates.fetched).run()

    def _collect(self, queries: Queries, given: Any) -> Collector:
        is_early = isinstance(given, Candidates) and self._system.retriever.type in OWN_TYPES
        if is_early and self._shards.count > 1:
            # Later, the retriever's shards would wait for workers that are waiting for them.
            given.fetch()
        started, activity = time.perf_counter(), self._context.activity
        if self._whole is None and self._shards.count > 1:
            rows, shards = self._divide(queries, None if isinstance(given, Candidates) else given)
            if len(shards) > 1 and (answered := self._answers(rows, shards, given)):
                key = None if self._part.type == "python" else f"{self._part.role}.reply"
                replies = Collector(len(queries), known_ids(self._context), key)
                for own, shard in zip(rows, answered, strict=True):
                    replies.add_all(own.tolist(), shard.replies)
                    activity.draws_random_numbers |= shard.activity.draws_random_numbers
                    activity.retries += shard.activity.retries
                    activity.retry_seconds += shard.activity.retry_seconds
                    activity.seconds_saved += shard.seconds
                activity.seconds_saved -= time.perf_counter() - started
                return replies
        self._whole = self._whole or self._part.connect(self._context)
        activity.seconds_saved -= time.perf_counter() - started
        return self._whole.collect(queries, given)

    def _divide(self, queries: Queries, depth: int | None) -> tuple[list[Ints], list[_Shard]]:
        """Deal out whole batches, or else whole conversations and users' turns."""
        part, case = self._part, self._case
        size = part.batch_size if isinstance(part, PythonSettings) and part.has_batch_form() else 1
        groups: Sequence[Hashable] = (np.arange(len(queries)) // size).tolist()
        is_ordered = True
        if queries.history is not None and queries.history.turns is not None:
            groups = queries.history.users.tolist()
        elif queries.conversation is not None and (names := case.query_columns.get(CONVERSATION)):
            groups = [names[row] or row for row in queries.ids.codes_in(case.queries.ids).tolist()]
        elif name := next(filter(CONVERSATION_ID.fullmatch, queries.user_fields), None):
            values = map(queries.user_fields[name].value_of, range(len(queries)))
            groups = [row if value is None else str(value) for row, value in enumerate(values)]
        else:
            is_ordered = False
        numbers: dict[Hashable, int] = {}
        owners = np.array([numbers.setdefault(own, len(numbers)) for own in groups])
        count = min(self._shards.count, len(numbers))
        rows: list[Ints] = [np.flatnonzero(owners % count == number) for number in range(count)]
        return rows, [
            _Shard(n, queries.take(own), depth, size, is_ordered) for n, own in enumerate(rows)
        ]

    def _answers(self, rows: list[Ints], shards: list[_Shard], given: Any) -> list[_Answered]:
        """Run the shards that were not kept. Return none if the system must be run whole."""
        provider, occurrences = self._provider, self._provider.occurrences.copy()
        self._round, self._rows, self._candidates = self._round + 1, rows, given
        self._askers: dict[str, set[int]] = {}
        self._files = list(map(self._kept_file, shards))
        self._answered: dict[int, _Answered] = {}
        for shard in shards if self._shards.job.output.resume else ():
            self._restore(shard.number)
        if self._answered:
            logger.info("output.resume kept %d of %d shards.", len(self._answered), len(shards))
        self._launch([shard for shard in shards if shard.number not in self._answered])
        answered = [self._answered[shard.number] for shard in shards]
        why_whole = next(filter(None, (shard.why_whole for shard in answered)), None)
        if provider.mode == "replay" and any(len(own) > 1 for own in self._askers.values()):
            why_whole = "its queries send the same model request, whose replies have an order"
        if why_whole:
            cause = f"the {self._part.role} cannot be divided into shards: {why_whole}"
            has_paid = provider.mode == "live" and provider.occurrences != occurrences
            if has_paid or self._shards.job.provider.proxy is False:
                raise IncompleteError(cause, fix="set shards=1; a second run might pay again")
            logger.warning("Running in one process, since %s.", cause)
            self._shards.count, provider.occurrences = 1, occurrences
            return []
        for own in answered:
            if own.error:
                raise own.error
            provider.used_the_proxy |= own.used_the_proxy
            if provider.proxy_faults is not None:
                provider.proxy_faults.extend(own.proxy_faults)
        if isinstance(given, Candidates):
            was_read = any(shard.read_candidates for shard in answered)
            given.fetched = self._once(self._round, self._fetch) if was_read else None
        return answered

    def _launch(self, shards: list[_Shard]) -> None:
        def ended(label: Label, failure: Failure | None) -> None:
            if failure is not None and label.source not in self._answered:
                lost = f"its shard did not finish. {failure.text}", np.nan
                self._answered[label.source] = _Answered([lost] * len(self._rows[label.source]))

        workers, context = self._shards.workers, self._context
        mailbox = workers.mailbox()
        log = portable(context.interactions, partial(mailbox.ask, 0, "training"))
        # A plugin is given nothing else of the context.
        data = context.corpus, log, context.request, context.seed
        provider = {key: getattr(self._provider, key) for key in ("mode", "job", "repeat")}
        mailbox.put("job", (self._shards.job, self._part, self._shards.launch, data, provider))
        tasks = [
            (Label(shard.number, f"shard {shard.number + 1}"), partial(_work, mailbox, shard))
            for shard in shards
        ]
        with mailbox.served_by(self._serve):
            workers.run(tasks, ended, _RERUNS)

    def _serve(self, number: int, name: str, *arguments: Any) -> Any:
        """Answer a request of the worker that has this shard."""
        if name == "finished":
            self._accept(number, *arguments)
            return self._keep(number, *arguments)
        if name == "training":
            return self._once(arguments, partial(getattr, self._context.interactions, *arguments))
        if name == "events":
            return self._events()
        if name == "candidates":
            run = self._once(self._round, self._fetch)
            own = self._rows[number][arguments[0]]
            scored = None if run.scored is None else [run.scored[row] for row in own]
            return Run(run.lists.take(own), run.extra_ids, scored, run.all_eligible)
        self._has_served = True
        if name != "relay":
            return getattr(self._provider, name)(*arguments[0], **arguments[1])
        # What each worker's `prepare` repeats, or a shard that is run again, is paid for once.
        is_asking, request, occurrence, call = arguments
        if is_asking:
            self._askers.setdefault(request, set()).add(number)
        key = is_asking and (self._round, number), request, occurrence
        return self._once(key, partial(self._provider.relay, *call))

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        lock, made = self._made.setdefault(key, (Lock(), []))
        with lock:
            if not made:
                made.append(make())
        return made[0]

    def _fetch(self) -> Any:
        started, run = time.perf_counter(), self._candidates.fetch()
        self._context.activity.seconds_saved += time.perf_counter() - started
        return run

    def _events(self) -> Any:
        def write() -> Path:
            (folder := self._shards.workers.mailbox().folder).mkdir(parents=True)
            self._has_scanned = True
            return write_events(self._context.interactions, folder)

        return self._once("events", write)

    def _accept(self, number: int, answered: _Answered) -> None:
        self._answered[number] = answered
        for own, theirs in zip(self._logs, answered.logs, strict=False):
            own.add(theirs)

    def _kept_file(self, shard: _Shard) -> Path | None:
        provider, queries = self._provider, shard.queries
        parts = *self._system.parts.values(), self._shards.job.provider
        digest = Digest("shard").data([hide_settings(part.identity()) for part in parts])
        digest.data([self._shards.resume_key, str(Path.cwd()), provider.job, provider.repeat])
        digest.data([self._part.role, self._context.seed, shard.depth, shard.batch_size])
        digest.texts(queries.ids.tolist()).texts(queries.texts)
        return self._shards.kept and self._shards.kept / digest.hex()[:32]

    def _keep(self, number: int, answered: _Answered) -> None:
        """Store a sound shard with the state of all that it was made from."""
        has_failed = any(isinstance(reply, str) for reply, _ in answered.replies)
        is_sound = answered.replies and not (has_failed or answered.proxy_faults)
        # A replay or a stand-in is noted in the report only when it is called, and costs nothing.
        is_noted = self._has_served and self._provider.mode != "live"
        if not (file := self._files[number]) or not is_sound or answered.why_whole or is_noted:
            return
        sources, programs = used_sources(), self._shards.programs
        files = {path: stamp(path) or "" for path in [*programs.modules, *programs.files]}
        sources = replace(sources, files=sources.files | files)
        events = hash_path(self._events()) if self._has_scanned else None
        content = pickle.dumps((answered, sources, events, self._provider.called_models))
        if not any(secret.encode(errors="replace") in content for secret in known_secrets()):
            write_atomic(file, content)

    def _restore(self, number: int) -> None:
        sources: Sources
        if file := self._files[number]:
            with suppress(OSError, EOFError, pickle.UnpicklingError), file.open("rb") as stream:
                answered, sources, events, models = PlainReader(stream).load()
                if not sources.changed() and (not events or events == hash_path(self._events())):
                    self._accept(number, answered)
                    self._provider.called_models |= models


def _scan(ask: Callable[..., Any]) -> Any:
    import polars as pl

    return pl.scan_parquet(ask("events"), glob=False, hive_partitioning=False)


class _ParentsProvider(Provider):
    """The provider in a worker. The parent makes each call, under its budget and cassette."""

    def __init__(self, ask: Callable[..., Any], concurrency: int) -> None:
        self._ask, self._concurrency, self._lock = ask, concurrency, Lock()
        self.is_asking, self.occurrences = False, Counter()

    def __getattribute__(self, name: str) -> Any:
        if name in _PROVIDERS_METHODS and name != "relay" and name[0] != "_":
            return lambda *arguments, **keywords: self._ask(name, arguments, keywords)
        return super().__getattribute__(name)

    def relay(self, service: str, request: Any, headers: Any) -> Any:
        key = Digest(service).data(request).hex()
        with self._lock:
            occurrence = self.occurrences[key] = self.occurrences[key] + 1
        return self._ask("relay", self.is_asking, key, occurrence, (service, request, headers))

    def map(self, work: Callable[[T], R], inputs: Sequence[T]) -> list[R]:
        with ThreadPoolExecutor(self._concurrency) as pool:
            return list(pool.map(work, inputs))


def _work(mailbox: Mailbox, shard: _Shard) -> None:
    """In a worker, build the system anew and put one shard's queries to it."""
    job, part, launch, data, known = mailbox.get("job")
    ask, answered, context = partial(mailbox.ask, shard.number), _Answered(), Context(*data)
    provider = _ParentsProvider(ask, getattr(job.provider, "concurrency", 1))
    vars(provider).update(known)
    if context.interactions is not None:
        object.__setattr__(context.interactions, "scan", partial(_scan, ask))
    with ExitStack() as stack:
        host = stack.enter_context(hosted(launch))
        programs = stack.enter_context(watching_programs(part.type == "command"))
        stack.enter_context(proxy_to(provider, job, len(shard.queries)))
        context = replace(context, provider=provider, on_close=stack.callback)
        answered.activity, answered.logs = context.activity, (programs, host.log)
        try:
            if launch.folder and not launch.folder.is_dir():
                raise InputError("a worker cannot reach its folder", str(launch.folder))
            _answer(part.connect(context), shard, provider, ask, answered)
        except IncompleteError as error:
            answered.error = error
        except RecoevalError as error:
            answered.why_whole = error.one_line()
        faults = provider.proxy_faults or []
        answered.proxy_faults, answered.used_the_proxy = list(faults), provider.used_the_proxy
        faults.clear()
    if shard.is_ordered and shard.batch_size > 1 and answered.activity.draws_random_numbers:
        answered.why_whole = "it draws for whole batches, which mix users; set batch_size=1"
    ask("finished", answered)


def _answer(
    system: OwnSystem,
    shard: _Shard,
    provider: _ParentsProvider,
    ask: Callable[..., Any],
    answered: _Answered,
) -> None:
    """Ask the shard's queries. If that changed the plugin's state, see whether it matters."""
    rows, size, waits = np.arange(len(shard.queries)), shard.batch_size, list[float]()

    class Offered(Candidates):
        def fetch(self) -> Run:
            answered.read_candidates, since = True, time.perf_counter()
            run: Run = ask("candidates", asked)
            waits.append(time.perf_counter() - since)
            return run

    def replies() -> Replies:
        provider.is_asking, provider.occurrences = True, Counter()
        queries = shard.queries.take(asked)
        given = Offered(lambda: system, queries, None) if system.role == "strategy" else shard.depth
        return system.collect(queries, given).replies()

    # Turns may build on earlier ones, so there only a random generator must stand still.
    before, started, asked = system.state(shard.is_ordered), time.perf_counter(), rows
    answered.replies, answered.seconds = replies(), time.perf_counter() - started - sum(waits)
    has_failed = any(isinstance(reply, str) for reply, _ in answered.replies)
    if has_failed or system.state(shard.is_ordered) == before:
        return
    for start in (0, 0, len(rows) // size // 2 * size):
        asked = rows[start : start + size]
        if _said(replies()) != _said(answered.replies[start : start + size]):
            answered.why_whole = "its answers depend on earlier queries; draw from context.rng"
            return


def _said(replies: Replies) -> list[Any]:
    """The ids, scores and texts of replies. Their evidence may hold timings."""
    return [own if isinstance(own, str) else own.packed()[:3] for own, _ in replies]
