"""Run the programs that the build needs. Their output is shown only if they fail."""

import os
import shutil
import subprocess
from pathlib import Path

UV = [os.environ.get("UV", "uv"), "--quiet", "--project", Path(__file__).parent.parent]
WITH_SITE_TOOLS = [*UV, "run", "--frozen", "--isolated", "--only-group=site"]


def run(program: str, *arguments: str | Path, cwd: Path) -> None:
    command = [shutil.which(program) or program, *map(str, arguments)]
    subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
