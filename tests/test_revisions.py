"""Each method computes what it did when its revision was last raised."""

import json
from pathlib import Path

import pytest

from dgr.methods.registry import METHODS, OTHERS
from dgr.testing.behaviour import behaviour_of, check_behaviour

PINS = json.loads((Path(__file__).parent / "files" / "behaviour.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", [*METHODS, *OTHERS])
def test_behaviour_changes_only_with_the_revision(name):
    found = behaviour_of(name)
    assert PINS.get(name, {}).get("revisions") == found["revisions"], "Run `make pin`."
    check_behaviour(name, PINS[name], found)
