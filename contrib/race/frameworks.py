"""Runs the programs of contrib/examples/unchanged on Gloo and under `tutti exec`, turn by turn.

It fails unless both give the same numbers and Tutti's statistics show that it served every rank.
A time is that of one step or token, as a median of the runs, and a lead is Gloo's over Tutti's.
It needs PyTorch, transformers, accelerate and lightning, and downloads the models.
"""

import argparse
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

PROGRAMS = Path(__file__).absolute().parents[1] / "examples/unchanged"
CASES = {
    "with_trainer": ("distilbert/distilgpt2", 8),
    "with_accelerate": ("distilbert/distilgpt2", 8),
    "with_lightning": ("distilbert/distilgpt2", 8),
    "generate": ("HuggingFaceTB/SmolLM2-135M", 32),
}
DEADLINE = 900


def run(command: list[str], statistics: Path) -> Any:
    variables = {"GLOO_SOCKET_IFNAME": "lo", "TUTTI_STATS": str(statistics)}
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=DEADLINE
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} has failed:\n{done.stderr}")
    return json.loads(done.stdout.rpartition("result ")[2].splitlines()[0])


def heat(name: str, options: argparse.Namespace) -> tuple[float, float]:
    """Gloo's time, and Tutti's."""
    model, steps = CASES[name]
    command = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    command += [f"{PROGRAMS / name}.py", f"--steps={steps}"]
    command += [] if options.tiny else [f"--model={model}"]
    with tempfile.NamedTemporaryFile() as file:
        statistics = Path(file.name)
        gloo = run(command, statistics)
        tutti = run(["tutti", "exec", *command], statistics)
        lines = [json.loads(line) for line in statistics.read_text().splitlines()]
    if sorted(line["rank"] for line in lines if line["served"].get("allreduce", 0) >= steps) != [
        0,
        1,
    ]:
        sys.exit(f"{name}: Tutti has not served each rank once: {lines}")
    if tutti["numbers"] != gloo["numbers"]:
        sys.exit(f"{name}: Tutti gives {tutti['numbers']}, and Gloo {gloo['numbers']}")
    return gloo["seconds"], tutti["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--tiny", action="store_true", help="random models, with no download")
    options = parser.parse_args()
    if options.runs < 1 or not set(options.programs) <= set(CASES):
        parser.error(f"it takes at least one run, and the programs {', '.join(CASES)}")
    packages = "torch", "transformers"
    print("#", ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages))
    print(f"{'ms':<16}{'gloo':>9}{'tutti':>9}{'lead':>7}  range", flush=True)
    for name in options.programs or CASES:
        heats = [heat(name, options) for _ in range(options.runs)]
        gloo, tutti = (1e3 * median(times) for times in zip(*heats, strict=True))
        leads = [theirs / ours for theirs, ours in heats]
        spread = f"{min(leads):.2f} to {max(leads):.2f}"
        print(f"{name:<16}{gloo:9.1f}{tutti:9.1f}{median(leads):7.2f}  {spread}", flush=True)


if __name__ == "__main__":
    main()
