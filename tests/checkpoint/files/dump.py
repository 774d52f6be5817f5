"""Has meshax restore every array of a checkpoint on several meshes."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np


def dump(program, path, kind=""):
    """Gives "arrays" and "errors" by name, and "step". `kind` may be a type to convert to, or "series"."""
    with tempfile.TemporaryDirectory() as to:
        settings = {"DUMP_FROM": str(path), "DUMP_TO": to, "DUMP_AS": kind}
        done = subprocess.run([program, "[.dump]"], env=os.environ | settings, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        found = json.loads(Path(to, "found.json").read_text())
        for name, entry in found["arrays"].items():
            dtype = ml_dtypes.bfloat16 if entry["type"] == "bfloat16" else entry["type"]
            found["arrays"][name] = np.fromfile(Path(to, entry["file"]), dtype).reshape(entry["shape"])
    return found
