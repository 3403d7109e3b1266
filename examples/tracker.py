"""A Hydra callback that hands each finished job to an experiment tracker.

Replace `log` by your tracker's calls, such as wandb.log or mlflow.log_metrics.
"""

import csv
import json
from pathlib import Path

from hydra.experimental.callback import Callback


class Tracker(Callback):
    def __init__(self, file="tracked.jsonl"):
        self.file = Path(file).absolute()

    def on_job_end(self, config, job_return, **more):
        folder = Path(job_return.hydra_cfg.hydra.runtime.output_dir)
        if (folder / "result.json").exists():
            result, curve = json.loads((folder / "result.json").read_text()), []
            if (folder / "learning_curve.csv").exists():
                curve = list(csv.DictReader((folder / "learning_curve.csv").open()))
            self.log(result["config"], curve, {"value": result["value"], **result["metrics"]})

    def log(self, config, curve, summary):
        with self.file.open("a") as file:
            print(json.dumps({"config": config, "curve": curve, "summary": summary}), file=file)
