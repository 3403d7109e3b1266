"""Other people's pricers and learners. Those with their own pins run in their own environments."""

import json
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def apart(environment: str, script: str, *arguments: object):
    """What a script prints last, as JSON, when the Makefile's environment of that name runs it."""
    python = HERE.parents[1] / f".venv-{environment}" / "bin" / "python"
    command = [python, HERE / script, *map(json.dumps, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])
