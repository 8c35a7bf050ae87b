#!/usr/bin/env python3
"""Checks that the code in README.md and docs/ is copied from compiled files, and that their relative links resolve."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

SOURCE_SUFFIXES = {".c", ".cpp", ".cu", ".f90", ".F90", ".h", ".hpp"}
CHECKED_LANGUAGES = {"c", "c++", "cpp", "cuda", "fortran"}
FENCED = re.compile(r"^[ \t]*```(\S*)[^\n]*\n(.*?)^[ \t]*```[ \t]*$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r'\]\(<?([^)\s>]+)[^)]*\)|^\[[^\]]+\]: +(\S+)|\b(?:src|href)="([^"]+)"', re.MULTILINE)


def unindented(text: str) -> str:
    """With a line break at each end, so that one text can only be found in another as whole lines."""
    return "\n".join(["", *(line.strip() for line in text.strip().splitlines()), ""])


def compiled_sources(root: Path) -> list[str]:
    """The sources under examples/ and tests/ that a build file or script names, and what those include."""
    files = [path for folder in ("examples", "tests") for path in (root / folder).rglob("*") if path.is_file()]
    waiting = {path for path in files if path.suffix in SOURCE_SUFFIXES}
    namers = [path for path in files if path.name == "CMakeLists.txt" or path.suffix in {".cmake", ".sh"}]
    sources = []
    while namers:
        text = namers.pop().read_text(encoding="utf-8")
        words = set(re.findall(r"[\w.]+", text))
        named = {path for path in waiting if path.name in words}
        waiting -= named
        namers += named
        sources += [unindented(path.read_text(encoding="utf-8")) for path in named]
    return sources


def prose_of(page: str) -> str:
    """The page with its code blocks blanked, and its lines where they were."""
    return FENCED.sub(lambda block: "\n" * block[0].count("\n"), page)


def anchors_of(page: str) -> set[str]:
    headings = re.findall(r"^#+ +(.*?) *$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link: str, origin: Path) -> bool:
    if re.match(r"[a-z]+:", link):
        return True
    name, _, anchor = unquote(link).partition("#")
    target = origin.parent / name if name else origin
    if anchor and target.suffix == ".md" and target.exists():
        return anchor in anchors_of(target.read_text(encoding="utf-8"))
    return target.exists()


def faults(path: Path, sources: list[str]) -> Iterator[str]:
    def place(match: re.Match[str]) -> str:
        line = match.string.count("\n", 0, match.start()) + 1
        return f"{path}:{line}"

    page = path.read_text(encoding="utf-8")
    for block in FENCED.finditer(page):
        if block[1].lower() in CHECKED_LANGUAGES and not any(unindented(block[2]) in source for source in sources):
            yield f"{place(block)}: this code is not a run of lines of a compiled file in examples/ or tests/"
    for link in LINK.finditer(re.sub(r"`[^`\n]*`", "", prose_of(page))):
        if not resolves(target := link[1] or link[2] or link[3], path):
            yield f"{place(link)}: the link {target} leads nowhere"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parent.parent, help="the checkout")
    root = parser.parse_args().root
    sources = compiled_sources(root)
    pages = [*root.glob("README.md"), *sorted(root.glob("docs/**/*.md"))]
    found = [fault for page in pages for fault in faults(page, sources)] if pages else [f"{root} has no pages"]
    print("\n".join(found) or f"The code and links of {len(pages)} pages are in order.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
