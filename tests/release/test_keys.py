"""The keys of 0.1.0 are always stored, and a later key only when it is set, so baselines match."""

import json
from pathlib import Path

import pytest

from recoeval.config.jobs import one_job
from recoeval.config.library import Library
from recoeval.model.first_keys import first_keys
from tests.release.running import commands, python
from tests.release.small_cases import CASES, write_data
from tests.support import ROOT

# Each option's keys, nested ones too, and whether the key has no default.
_KEYS = """
import json, typing
from pydantic import BaseModel
from recoeval.config import groups
try:
    from recoeval.config.groups import types_of
    from recoeval.model.job import DriftSettings, OutputSettings
except ImportError:
    from recoeval.config.groups import _modules as types_of
    from recoeval.core.job import DriftSettings, OutputSettings

def models(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models(argument)

def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        yield prefix + name, field.is_required()
        for inner in () if name == "default" else models(field.annotation):
            yield from keys(inner, f"{prefix}{name}.")

options = {"drift": DriftSettings, "output": OutputSettings}
for group in groups.COMPONENT_GROUPS:
    for kind in types_of(group):
        options[f"{group}={kind}"] = groups.settings_class(group, kind)
print(json.dumps({name: dict(keys(model)) for name, model in options.items() if model}))
"""
PINNED = json.loads(Path(__file__).with_name("keys.json").read_text())


def keys_under(root, folder):
    return json.loads(python(root, folder, _KEYS))


def test_the_pinned_keys_are_those_of_the_release(first_release, tmp_path):
    found = keys_under(first_release, tmp_path)
    assert {option: " ".join(sorted(keys)) for option, keys in found.items()} == PINNED


def test_every_released_key_is_always_stored_and_every_other_has_a_default(tmp_path):
    found = keys_under(ROOT, tmp_path)
    for option, text in PINNED.items():
        released, keys = set(text.split()), found[option]
        assert released <= keys.keys(), option
        section, _, kind = option.partition("=")
        # A key under a later one is stored only where that one is set.
        always = {key for key in first_keys(section, kind) if key.split(".")[0] in released}
        assert {key for key in always if not key.startswith("default.")} == released, option
        assert not [key for key in keys.keys() - released if keys[key] and "." not in key], option


# Fingerprints leave these out at their defaults, so another default would change results unseen.
@pytest.mark.parametrize(
    ("job", "defaults"),
    [
        (CASES["beir"], "case.keep_self_matches=false retriever.chunks_per_document=null"),
        (CASES["interactions"], "case.part=test case.judged_only=false case.folds=1"),
        (
            "retriever=http retriever.url=http://127.0.0.1:9/",
            "retriever.method=POST retriever.dedupe=false retriever.send_history=false",
        ),
        ("judge=llm", "judge.fill=false judge.fill_depth=10"),
    ],
)
def test_a_later_key_keeps_its_default_and_is_not_stored_at_it(tmp_path, job, defaults):
    plain, spelt_out = (
        one_job(overrides.split(), Library(tmp_path)).config
        for overrides in (job, f"{job} {defaults}")
    )
    assert plain == spelt_out
    for override in defaults.split():
        section, key = override.partition("=")[0].split(".")
        assert key not in plain[section]


def test_a_released_baseline_that_kept_self_matches_still_compares(cli, release):
    write_data(cli.home)
    job = CASES["beir"].split()
    kept = [*job, "case.keep_self_matches=true"]
    has_the_key = release.name != "0.1.0"
    commands(release, cli.home, kept if has_the_key else job, ["accept"])
    assert cli(*kept, "drift=gate").verdict["status"] == "unchanged"
    if has_the_key:
        assert cli(*job, "drift=gate", code=1).verdict["status"] == "incomparable"
