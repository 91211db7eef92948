"""The start of .ci/run, on stand-ins for GitHub's runner and for other machines.

The runner's programs were read from the README and the install scripts of actions/runner-images.
"""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
RUNNER = ("google-chrome", "chromium", "chromium-browser", "firefox")
STAND_INS = {
    "apt-get": 'echo "$@"',
    "sudo": '"$@"',
    "python3": 'mkdir -p "$3/bin" && ln -s "$(command -v do-nothing)" "$3/bin/pip"',
    "do-nothing": "",
    "uv": "exit 42",  # the checks themselves begin here
}


def installed_by_ci(folder, browsers, environment):
    """Run .ci/run as far as its first check, and return the packages that it asks apt for."""
    for name in ("bash", "dirname", "env", "id", "ln", "mkdir", "mktemp", "rm"):
        (folder / name).symlink_to(shutil.which(name))
    for name, script in (STAND_INS | dict.fromkeys(browsers, "")).items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    environment = environment | {"PATH": str(folder)}
    done = subprocess.run([ROOT / ".ci/run"], env=environment, capture_output=True, text=True)
    assert done.returncode == 42, done.stderr
    return done.stdout.partition("install -y -qq")[2].partition("\n")[0].split()


def test_on_github_nothing_is_installed_that_ubuntu_lacks(tmp_path):
    job = yaml.safe_load((ROOT / ".github/workflows/ci.yml").read_bytes())["jobs"]["ci"]
    assert installed_by_ci(tmp_path, RUNNER, job["env"]) == []


@pytest.mark.parametrize(
    ("browsers", "environment", "packages"),
    [
        ([], {}, ["chromium", "firefox-esr"]),
        (["firefox"], {}, ["chromium"]),
        (["google-chrome", "my-firefox"], {"FIREFOX": "my-firefox"}, []),
    ],
)
def test_only_a_missing_browser_is_installed(browsers, environment, packages, tmp_path):
    assert installed_by_ci(tmp_path, browsers, environment) == packages
