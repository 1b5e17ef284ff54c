"""A run that resumes with only one long fit left, while a core is idle. It writes that fit's seconds to seconds.json.

python bench/lone_fit.py TABLE
"""

import json
import subprocess
import sys
from pathlib import Path

CONFIG = """
preset = "mlp"
folds = 2
repeats = 1
members.mlp.enabled = false
members.long = { learner = "lightgbm", target = "joint_timing", params = { trees = 8000, depth = 12, inputs = "ordinal", column_share = 0.85, adapt = false } }
"""  # noqa: E501
UNPUBLISHED = "from job.store import publishing; publishing.publish = None; from job.cli.main import main; main()"

if __name__ == "__main__":
    Path("long.toml").write_text(CONFIG)
    words = ["run", "--local", "--train", sys.argv[1], "--config", "long.toml", "--run-id", "run"]
    subprocess.run([sys.executable, "-E", "-c", UNPUBLISHED, *words], capture_output=True)
    Path("runs/run/fits/long-r0-f0.fit").unlink()
    subprocess.run([sys.executable, "-E", "-m", "job", *words], check=True)
    Path("seconds.json").write_text(
        json.dumps(json.loads(Path("runs/run/manifest.json").read_text())["timing"]["fitting"])
    )
