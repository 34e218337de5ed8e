"""The version ranges in pyproject.toml, and the exact versions in constraints.txt."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
DECLARED = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
RANGES = {requirement.name: requirement.specifier for requirement in map(Requirement, DECLARED)}


@pytest.mark.parametrize(
    ("name", "version"), [("fastapi", "0.169.1"), ("pandas", "2.2.3"), ("pandas", "2.3.3")]
)
def test_statelab_installs_beside(name, version):
    assert version in RANGES[name]


def test_only_the_frameworks_have_an_upper_bound():
    bounded = [name for name, allowed in RANGES.items() if "9999" not in allowed]
    assert [name for name in bounded if not name.startswith(("agno", "langchain", "langgraph"))] == []


def test_the_constraints_pin_every_dependency_within_its_range():
    pins = [
        line.split()[0].split("==") for line in (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    ]
    assert RANGES.keys() - {name for name, _ in pins} == set()
    assert [(name, version) for name, version in pins if name in RANGES and version not in RANGES[name]] == []
