"""CI installs the lock file without resolving, so it must agree with the declared requirements."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.server import REPOSITORY_ROOT


def read_requirements(file_name):
    lines = (REPOSITORY_ROOT / file_name).read_text("utf-8").splitlines()
    requirements = (line.partition("#")[0].strip() for line in lines)
    return [Requirement(requirement) for requirement in requirements if requirement]


def test_lock_file_contains_only_exact_versions():
    assert "/" not in (REPOSITORY_ROOT / "requirements-dev.lock").read_text("utf-8")  # no URL and no path
    for requirement in read_requirements("requirements-dev.lock"):
        assert [specifier.operator for specifier in requirement.specifier] == ["=="]


def test_lock_file_satisfies_the_declared_requirements():
    locked_versions = {
        canonicalize_name(requirement.name): str(requirement.specifier).removeprefix("==")
        for requirement in read_requirements("requirements-dev.lock")
    }
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    dev_requirements = [Requirement(line) for line in project["optional-dependencies"]["dev"]]
    for requirement in read_requirements("requirements.txt") + dev_requirements:
        version = locked_versions.get(canonicalize_name(requirement.name))
        assert version is not None and version in requirement.specifier, (
            f"{requirement} is locked at {version}. Update the lock file as CONTRIBUTING.md describes."
        )
