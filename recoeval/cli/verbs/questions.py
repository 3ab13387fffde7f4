"""Draft test questions about documents, each with an answer and a verified quote.

  recoeval questions DOCS --count 100 --to questions.jsonl provider=live provider.model=...

provider=dry counts the calls, and provider=replay repeats a recorded run. Without a chat model,
the questions are a stand-in: sentences with a gap. Running it again adds to the file.
"""

import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from recoeval.cases.text.questions import STAND_IN
from recoeval.cli.arguments import Parser
from recoeval.cli.output import chosen_format, print_page
from recoeval.config.jobs import one_job
from recoeval.config.library import Library
from recoeval.core.errors import Exit, InputError
from recoeval.render.blocks import Paragraph, printable
from recoeval.studies.questions.drafting import Drafting, draft_questions


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("questions", __doc__)
    parser.add_argument("docs", type=Path, help="a folder of documents, or a corpus file")
    parser.add_argument("overrides", nargs="*", help="provider=..., its keys, and seed=N")
    parser.add_argument(
        "--count", type=int, default=100, help="how many questions to add (default: 100)"
    )
    parser.add_argument(
        "--to",
        type=Path,
        default=Path("questions.jsonl"),
        metavar="FILE",
        help="the file to add them to (default: %(default)s)",
    )
    parser.add_config_dirs()
    options = parser.parse_with_format(arguments)
    if not 1 <= options.count <= 1_000_000:
        parser.error("--count must be from 1 to 1,000,000")
    for word in options.overrides:
        if word.lstrip("+~").partition("=")[0].partition(".")[0] not in ("provider", "seed"):
            fix = "give one folder, and set only provider, its keys and seed"
            raise InputError(f"questions does not take {word!r}", "the command line", fix)
    job = one_job(["case=golden_qa", *options.overrides], Library(Path.cwd(), options.config_dir))
    done = draft_questions(options.docs, options.to, options.count, job.provider, job.seed)
    lines = list(_described(done, options.count, options.docs, options.to))
    printed = {
        "file": str(options.to),
        "origin": done.origin,
        "added": len(done.kept),
        "total": done.in_file,
        "kinds": Counter(draft.kind for draft in done.kept),
        "dropped": done.dropped,
        "calls": done.usage.calls,
        "planned_calls": done.planned_calls,
        "cost_usd": done.usage.usd,
    }
    print_page(list(map(Paragraph, lines)), printed, form := chosen_format(options.format))
    for line in lines if form == "json" else ():
        print(printable(line, 2000), file=sys.stderr)
    has_failed = not done.kept or (done.failure and len(done.kept) < options.count)
    return Exit.INCOMPLETE if has_failed and done.planned_calls is None else Exit.DONE


def _described(done: Drafting, count: int, docs: Path, to: Path) -> Iterator[str]:
    if done.planned_calls is not None:
        yield f"A live run would make at most {done.planned_calls:,} calls. Nothing was written."
        return
    covered = {name for draft in done.kept for name, _ in draft.quotes}
    kinds = Counter(draft.kind for draft in done.kept).most_common()
    yield (
        f"Added {len(done.kept):,} of {count:,} questions to {to}, on {len(covered):,} of "
        f"{done.documents:,} documents{': ' * bool(kinds)}"
        f"{', '.join(f'{size:,} {kind}' for kind, size in kinds)}."
    )
    for reason, size in done.dropped.most_common():
        yield f"Dropped {size:,}, because {reason}."
    if done.failure:
        yield f"A call failed: {done.failure}"
    elif len(done.kept) < count:
        tries = "" if done.origin == STAND_IN else ", or too many drafts were dropped"
        yield f"The documents have no further sentence to ask about{tries}."
    yield from done.observations
    if not done.kept:
        return
    if done.origin == STAND_IN:
        yield (
            "These cloze questions are a stand-in: they copy their sentences, so they favour word "
            "matching. With provider=live, a model writes the questions."
        )
    else:
        yield "The questions are model-written. Read them, and edit or delete what is wrong."
    words = shlex.join([f"case.path={to}", f"case.corpus={docs}"])
    yield f"To use them: recoeval case=qa {words}"
