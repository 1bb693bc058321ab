"""What PyTorch's entry points call."""

import importlib
import warnings


def register() -> None:
    """An error here would end every `import torch`, in programs that never heard of Tutti too."""
    try:
        importlib.import_module("tutti_ccl.torch").register()
    except Exception as error:
        warnings.warn(f'the backend "tutti" is not available: {error}', stacklevel=2)
