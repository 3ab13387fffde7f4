"""A key that 0.1.0 lacked must be declared with `added_key`, or old baselines stop matching."""

import json
from pathlib import Path

from tests.release.running import python
from tests.support import ROOT

# Each option's keys, nested ones too, and whether a stored config can leave the key out.
_KEYS = """
import json, typing
from pydantic import BaseModel
from recoeval.config import groups
from recoeval.core.job import DriftSettings, OutputSettings

def models(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models(argument)

def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        is_added = field.exclude_if is not None
        yield prefix + name, is_added or (model is OutputSettings and name in model.operational)
        for inner in () if is_added or name == "default" else models(field.annotation):
            yield from keys(inner, f"{prefix}{name}.")

options = {"drift": DriftSettings, "output": OutputSettings}
for group in groups.COMPONENT_GROUPS:
    for kind in groups._modules(group):
        options[f"{group}={kind}"] = groups.settings_class(group, kind)
print(json.dumps({name: dict(keys(model)) for name, model in options.items() if model}))
"""
PINNED = json.loads(Path(__file__).with_name("keys.json").read_text())


def keys_under(root, folder):
    return json.loads(python(root, folder, _KEYS))


def test_the_pinned_keys_are_those_of_the_release(release, tmp_path):
    found = keys_under(release, tmp_path)
    assert {option: " ".join(sorted(keys)) for option, keys in found.items()} == PINNED


def test_every_released_key_stays_and_every_other_is_declared_as_added(tmp_path):
    found = keys_under(ROOT, tmp_path)
    lost, undeclared = [], []
    for option, text in PINNED.items():
        old, keys = text.split(), found[option]
        lost += [f"{option}: {key}" for key in old if key not in keys]
        undeclared += [f"{option}: {k}" for k in keys if k not in old and not keys[k]]
    assert (lost, undeclared) == ([], [])
