"""What PyTorch's entry points call, and `tutti exec`'s sitecustomize.py."""

import importlib
import os
import sys
import warnings

# `tutti exec` sets it, for the program and its children.
EXEC_VARIABLE = "_TUTTI_EXEC"


def register() -> None:
    """An error here would end every `import torch`, in programs that never heard of Tutti too."""
    try:
        importlib.import_module("tutti_ccl.torch").register()
    except Exception as error:
        warnings.warn(f'the backend "tutti" is not available: {error}', stacklevel=2)
    if os.environ.get(EXEC_VARIABLE):
        replace_gloo()


def replace_gloo() -> None:
    """The program was to run on Tutti, so it does not go on with Gloo."""
    torch = importlib.import_module("torch")
    try:
        if torch.distributed.is_available() and torch.distributed.is_gloo_available():
            importlib.import_module("tutti_ccl.torch._build").check_release()
            importlib.import_module("tutti_ccl.torch._gloo").take_its_place()
    except Exception as error:
        version = torch.__version__
        print(f"tutti exec: cannot serve PyTorch {version}: {error}", file=sys.stderr, flush=True)
        sys.exit(1)
