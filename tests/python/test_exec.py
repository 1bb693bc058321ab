"""The command `tutti exec`, and how it reaches the Pythons that a program starts."""

import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import tutti_ccl._library
from ranks import run_command, run_ranks

EXEC = "tutti", "exec"
NATIVE = tutti_ccl._library.prefix() / "bin/tutti"  # the command on PATH is a Python too
PROGRAMS = Path(__file__).parents[2] / "contrib/examples/unchanged"

WHO_SERVES = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
print("served by", type(dist.group.WORLD._get_backend(torch.device("cpu"))).__module__, flush=True)
os._exit(0)
"""


def built():
    return importlib.import_module("groups").built()


def shell(script, **options):
    return run_command(*EXEC, "sh", "-c", script, **options)


def test_it_becomes_the_program(tmp_path):
    assert run_command(*EXEC, "printf", "%s|", "--help", "a b", "$x", "") == "--help|a b|$x||"
    assert run_command(*EXEC, "--", "echo", "-h") == "-h\n"
    shell("exit 7", status=7)
    shell("kill -PIPE $$", status=-13)
    assert 'cannot run "absent"' in run_command(*EXEC, "absent", status=127)
    assert "Permission denied" in run_command(*EXEC, tmp_path, status=126)
    assert "the program is missing" in run_command(*EXEC, status=2)


def test_it_keeps_what_the_user_has_set(tmp_path, monkeypatch):
    monkeypatch.delenv("DDP_DISABLE_COMM_MEM", raising=False)
    script = 'echo "$DDP_DISABLE_COMM_MEM"'
    assert shell(script) == "0\n"
    assert shell(script, environment={"DDP_DISABLE_COMM_MEM": "1"}) == "1\n"

    own = shell('printf %s "$PYTHONPATH"', environment={"PYTHONPATH": ""})
    assert os.path.isdir(own)
    nested = shell("tutti exec printenv PYTHONPATH", environment={"PYTHONPATH": "/a:b"})
    assert nested == f"{own}:/a:b\n"

    paths = {"TUTTI_STATS": "a b", "TUTTI_TRACE_DIR": "~/traces"}
    shown = shell('echo "$TUTTI_STATS,$TUTTI_TRACE_DIR"', environment=paths, cwd=tmp_path)
    assert shown == f"{tmp_path}/a b,~/traces\n"


def test_a_python_without_pytorch_notices_nothing(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('the own one')\nMARK = 1")
    script = (
        "import sys; print(sys.path, getattr(sys.modules.get('sitecustomize'), 'MARK', 0));"
        "print([name for name in sys.modules if name.startswith(('tutti', 'torch'))])"
    )
    for folder in tmp_path, tmp_path / "empty":
        command, variables = (sys.executable, "-c", script), {"PYTHONPATH": str(folder)}
        output = run_command(NATIVE, "exec", *command, environment=variables)
        assert output == run_command(*command, environment=variables)
        assert ("the own one" in output) == (folder == tmp_path)


@pytest.mark.parametrize(
    ("start", "variables"),
    [
        ([sys.executable, "-I"], {}),
        ([sys.executable], {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}),
        ([sys._base_executable], {}),
    ],
    ids=["isolated", "without_autoloading", "without_the_package"],
)
def test_any_python_is_served(start, variables):
    built()
    finds = "import importlib.util as u; print(bool(u.find_spec('torch')))"
    if run_command(*start, "-c", finds) != "True\n":
        pytest.skip(f"{start[0]} has no PyTorch")
    output = run_command(*EXEC, *start, "-c", WHO_SERVES, environment=variables)
    assert "served by tutti_backend" in output


def test_a_command_that_has_no_package_says_so_rather_than_run_on_gloo(tmp_path):
    """As after `make install`."""
    built()
    shutil.copytree(tutti_ccl._library.prefix() / "lib/tutti/python", tmp_path / "site")
    variables = {"PYTHONPATH": str(tmp_path / "site"), "_TUTTI_EXEC": "1"}
    python = sys._base_executable
    finds = (
        "import importlib.util as u; print(*map(bool, map(u.find_spec, ['torch', 'tutti_ccl'])))"
    )
    if run_command(python, "-c", finds) != "True False\n":
        pytest.skip("it needs a Python with PyTorch and without Tutti")
    output = run_command(python, "-c", WHO_SERVES, environment=variables, status=1)
    assert "lacks the package tutti-ccl" in output


def pretend_to_be_old(rank, size):
    importlib.import_module("torch").__version__ = "2.6.0+cpu"
    os.environ["_TUTTI_EXEC"] = "1"
    importlib.import_module("tutti_ccl._autoload").register()


def test_a_release_that_cannot_be_served_stops_the_program(capsys):
    built()
    run_ranks(1, pretend_to_be_old, exits={0: 1})
    assert "tutti exec: cannot serve PyTorch 2.6.0+cpu: " in capsys.readouterr().out


# Importing the frameworks takes most of the time, so one job runs both.
BOTH = """
import runpy, sys
sys.path.insert(0, folder := sys.argv.pop(1))
for name in "with_trainer", "generate":
    runpy.run_path(f"{folder}/{name}.py")
"""


def test_trainer_and_parallel_generation_give_gloos_numbers(tmp_path):
    built()
    for package in "transformers", "accelerate":
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    (program := tmp_path / "both.py").write_text(BOTH)
    command = sys.executable, "-m", "torch.distributed.run", "--standalone"
    command += "--local-addr=127.0.0.1", "--nproc-per-node=2", program, PROGRAMS
    variables = {"TUTTI_STATS": str(tmp_path / "statistics"), "HF_HUB_OFFLINE": "1"}

    def numbers(*start):
        lines = run_command(*start, *command, environment=variables, deadline=600).splitlines()
        results = [line.partition("result ")[2] for line in lines if 'result {"' in line]
        return [json.JSONDecoder().raw_decode(result)[0]["numbers"] for result in results]

    losses, tokens = on_gloo = numbers()
    assert len(set(losses)) == 5 and len(tokens) == 6
    assert not (tmp_path / "statistics").exists()
    assert numbers(*EXEC) == on_gloo

    lines = [json.loads(line) for line in (tmp_path / "statistics").read_text().splitlines()]
    assert sorted(line["rank"] for line in lines) == [0, 1]
    # A gradient for each step, and two sums for each layer and token.
    assert all(line["served"]["allreduce"] >= 5 + 2 * 2 * 5 for line in lines)
