#!/usr/bin/env python3
"""Checks that the pages' links and anchors lead somewhere, and that any page named exists."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / name).resolve() if name else page, anchor


def faults(file: Path) -> Iterator[str]:
    for name in re.findall(r"[\w-]+\.md\b", file.read_text(errors="replace")):
        if not any((folder / name).exists() for folder in (ROOT, ROOT / "docs")):
            yield f"names {name}, which does not exist"
    if file.suffix != ".md":
        return
    for target, anchor in links(file):
        if not target.exists():
            yield f"links to {target}, which does not exist"
        elif anchor and anchor not in anchors(target):
            yield f"links to #{anchor}, which {target.name} lacks"


def main() -> int:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    found = [
        f"{name}: {fault}"
        for name in names
        if (ROOT / name).is_file()
        for fault in faults(ROOT / name)
    ]
    print("\n".join(found) or "every link holds")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
