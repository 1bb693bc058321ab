"""Hatch's build hook: puts the library into a wheel, and the release's files into an sdist."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

GENERATORS = ["ACLOCAL", "AUTOCONF", "AUTOHEADER", "AUTOMAKE"]
GENERATOR_PACKAGES = {"autoconf", "automake", "libtool"}


def run(*command: str | Path) -> None:
    """Ends the build with the command's own words, which a traceback would bury."""
    status = subprocess.run(command, stdin=subprocess.DEVNULL).returncode
    if status != 0:
        raise SystemExit(f"tutti-ccl cannot be built: {Path(command[0]).name} failed; see above")


def require_packages(root: Path, compiling: bool) -> None:
    """PyPI has neither the autotools nor these libraries, and pip should not install a system's."""
    answer = subprocess.check_output([root / "contrib/install-deps", "--missing"], text=True)
    missing = set(answer.split())
    if not compiling:
        # configure takes macros from pkg-config.
        missing &= GENERATOR_PACKAGES | {"pkg-config"}
    if (root / "configure").exists():
        missing -= GENERATOR_PACKAGES
    if missing:
        raise SystemExit(
            "tutti-ccl is being built from source, and this machine lacks some of what that takes."
            f"\nOn Debian or Ubuntu:\n\n    sudo apt-get install {' '.join(sorted(missing))}\n\n"
            "Other systems have them under like names. A release wheel needs none of them."
        )


def release_files(root: Path, scratch: Path) -> dict[str, str]:
    """Each file with its name in the sdist. Hatch alone would take untracked ones too."""
    listing = subprocess.check_output([root / "contrib/maintain/release-files"], text=True)
    (scratch / "manifest").write_text(listing)
    files = {str(root / name): name for name in listing.splitlines()}
    return files | {str(scratch / "manifest"): "build-aux/manifest"}


def flatten_links(folder: Path) -> None:
    """A wheel holds no links, and a second copy of the library would be a second runtime."""
    for link in folder.glob("libtutti.so.*"):
        if link.is_symlink():
            link.resolve().replace(link)
            (folder / "libtutti.so").unlink()
            (folder / "libtutti.so").write_text(f"INPUT({link.name})\n")
            return


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self.scratch = tempfile.TemporaryDirectory(prefix="tutti-ccl-")
        require_packages(root, compiling=self.target_name != "sdist")
        if self.target_name == "sdist":
            if not (root / "PKG-INFO").exists():
                run(root / "autogen.sh")
            build_data["force_include"].update(release_files(root, Path(self.scratch.name)))
            return

        native = self.install(root, Path(self.scratch.name), stripped=version != "editable")
        if version == "editable":
            in_place = root / "plugins/python/tutti_ccl/native"
            shutil.rmtree(in_place, ignore_errors=True)
            shutil.move(native, in_place)
        else:
            build_data["force_include"][str(native)] = "tutti_ccl/native"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()

    def install(self, root: Path, scratch: Path, stripped: bool) -> Path:
        """Builds in TUTTI_CCL_BUILD_DIR, which may hold a build already, or else from scratch."""
        build = Path(os.environ.get("TUTTI_CCL_BUILD_DIR") or scratch / "build").expanduser()
        if (root / "PKG-INFO").exists():
            # Unpacking an sdist may shuffle its files' times, and its user may have no autotools.
            os.environ["MAKEFLAGS"] = " ".join(f"{name}=true" for name in GENERATORS)
        run(root / "contrib/build", build, "all")
        target, quiet = "install-strip" if stripped else "install", "--silent --no-warnings"
        places = f"DESTDIR={scratch}", "prefix=/native"
        run("make", "--silent", "-C", build, target, *places, f"LIBTOOLFLAGS={quiet}")
        flatten_links(scratch / "native/lib")
        return scratch / "native"
