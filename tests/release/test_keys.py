"""The keys of 0.1.0 are always stored, and a later key only when it is set, so baselines match."""

import json
from pathlib import Path

from recoeval.core.first_keys import first_keys
from tests.release.running import python
from tests.support import ROOT

# Each option's keys, nested ones too, and whether the key has no default.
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
        yield prefix + name, field.is_required()
        for inner in () if name == "default" else models(field.annotation):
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
