"""`tutti exec` puts this folder on PYTHONPATH, so that each Python loads Tutti along with PyTorch.

PyTorch's entry point does that too, but only where tutti-ccl is installed and autoloading is on.
This runs in any Python 3 that the program starts, and so uses no newer syntax than 3.6 has.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
# In a wheel, this is tutti_ccl/native/lib/tutti/python.
OWN_PACKAGE = os.path.normpath(os.path.join(FOLDER, "../../../../../tutti_ccl/__init__.py"))


def refuse(*arguments: object, **keywords: object) -> None:
    raise RuntimeError(
        f"tutti exec cannot take Gloo's place, since {sys.executable} lacks the package tutti-ccl; "
        "install it there with pip"
    )


def load_tutti(torch: "Any") -> None:
    import importlib.util

    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"tutti exec: Tutti needs Python 3.10 or later, and {sys.executable} is older")
    if "tutti_ccl" not in sys.modules and not importlib.util.find_spec("tutti_ccl"):
        if not os.path.isfile(OWN_PACKAGE):
            if hasattr(torch.distributed, "ProcessGroupGloo"):
                torch.distributed.ProcessGroupGloo.__init__ = refuse
            return
        spec: Any = importlib.util.spec_from_file_location("tutti_ccl", OWN_PACKAGE)
        sys.modules["tutti_ccl"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["tutti_ccl"])
    importlib.import_module("tutti_ccl._autoload").register()


class TorchFinder:
    """Leaves the finding to the others, and loads Tutti once their loader has run."""

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "ModuleSpec | None":
        if name != "torch":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_load(module: "ModuleType") -> None:
                execute(module)
                if module.__name__ == "torch" and hasattr(module, "distributed"):
                    load_tutti(module)

            spec.loader.exec_module = execute_and_load
        return spec  # type: ignore[no-any-return]


def run_hidden_sitecustomize() -> None:
    """This file comes before the one that the Python or the user may have."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)


if os.environ.get("_TUTTI_EXEC"):
    sys.meta_path.insert(0, TorchFinder())
run_hidden_sitecustomize()
