"""Collects the licences of the crates that are linked into a release."""

import json
import re
from collections import defaultdict
from pathlib import Path

from rig.tools import ROOT, run

_LICENCE_FILE = re.compile(r"(licen[cs]e|unlicense|copying|copyright|notice)(?!.*\.(rs|c|h|go|py)$)", re.IGNORECASE)
_RULE = "=" * 100


def notices(triple: str) -> str:
    """A list of the crates, and then each distinct text once."""
    cargo = ("--locked", "--manifest-path", str(ROOT / "Cargo.toml"))
    tree = run(
        "cargo", "tree", *cargo, "--workspace", "--target", triple, "-e", "normal,no-proc-macro", "--prefix=none"
    )
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))
    metadata = json.loads(run("cargo", "metadata", *cargo, "--format-version=1", "--filter-platform", triple))
    crates = [each for each in metadata["packages"] if each["source"] and (each["name"], each["version"]) in linked]

    users: dict[str, list[str]] = defaultdict(list)
    for crate in crates:
        # At any depth, since some crates bring a C library with its own licence.
        for file in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if file.is_file() and _LICENCE_FILE.match(file.name):
                users[file.read_text("utf-8", "replace").strip()].append(f"{crate['name']} ({file.name})")

    summary = "".join(f"  {crate['name']} {crate['version']}: {crate['license']}\n" for crate in crates)
    texts = "".join(f"\n{_RULE}\n{', '.join(names)}\n{_RULE}\n{text}\n" for text, names in users.items())
    return f"The binaries contain Rust's standard library (MIT OR Apache-2.0) and these crates:\n\n{summary}{texts}"
