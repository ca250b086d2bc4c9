"""What `import-linter` cannot say: no package imports another's private names, and front ends import little."""

import ast
from pathlib import Path

import pytest

import streamtok

PACKAGE = Path(streamtok.__file__).parent
FRONT_ENDS = {
    "cli": {"formats"},  # The names of a model's files, which it must not overwrite.
    "server": {
        "chat",
        "encode",
        "errors",
        "pipeline",
        "pool",
        "tables",
        "tokenizer",
    },  # Its long routes are jobs of the pool.
    "integrations": {"chat", "decode", "encode"},  # An engine renders, encodes and parses in steps of its own.
}
PLUMBING = {"arguments", "atomic"}


def imports():
    """The importing package, and the path below `streamtok` of each name that it imports from another."""
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "streamtok":
                paths = ([*node.module.split(".")[1:], name.name] for name in node.names)
                yield from ((own, path) for path in paths if path[0] not in (own, "__version__"))


def test_no_package_imports_the_private_names_of_another():
    assert [(own, path) for own, path in imports() if any(part.startswith("_") for part in path)] == []


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_front_ends_import_only_public_names_and_what_they_stand_on(front_end):
    used = {path[0] for own, path in imports() if own == front_end}
    assert "Tokenizer" in used
    assert used - {*streamtok.__all__, *FRONT_ENDS, *PLUMBING, *FRONT_ENDS[front_end]} == set()
