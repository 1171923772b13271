"""Reads functions.txt, and joins it with the prototypes in the preprocessed mpi.h."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

TABLE = Path(__file__).with_name("functions.txt")
NOTICE = "/* Generated from wrappers/functions.txt. */\n"


@dataclass(frozen=True)
class Function:
    """A line of the table, or one of the forms that its tags add."""

    name: str
    kind: str
    tags: frozenset[str]
    roles: tuple[str, ...]

    @property
    def is_hand_written(self) -> bool:
        return self.kind in ("by_hand", "silent")

    @property
    def is_exported(self) -> bool:
        """Whether every MPI has it in C."""
        return "mpi4" not in self.tags

    def fortran_symbols(self, *further_endings: str) -> list[str]:
        endings = ["_", "_f08_", *(["_cptr_"] if "cptr" in self.tags else []), *further_endings]
        return (
            [] if self.kind == "silent" else [f"mpi_{self.name.lower()}{each}" for each in endings]
        )


def forms(function: Function) -> Iterator[Function]:
    yield function
    later = replace(function, tags=function.tags - {"sync"})
    if "+i" in function.tags:
        name = "I" + function.name[0].lower() + function.name[1:]
        yield replace(later, name=name, roles=(*function.roles, "request"))
    if "+init" in function.tags:
        info = ("_",) if function.kind == "collective" else ()
        yield replace(
            later,
            name=function.name + "_init",
            kind=function.kind + "_init",
            tags=later.tags | ({"mpi4"} if info else set()),
            roles=(*function.roles, *info, "request"),
        )


def read_table() -> tuple[list[Function], list[str]]:
    """Returns the wrapped functions, and the patterns of those left out."""
    wrapped: list[Function] = []
    left_out: list[str] = []
    for line in TABLE.read_text(encoding="utf-8").splitlines():
        if not line.strip() or line.startswith("#"):
            continue
        name, *rest = line.split()
        if name == "-":
            left_out += rest
        else:
            kind, *tags = rest[0].split(",")
            wrapped += forms(Function(name, kind, frozenset(tags), tuple(rest[1:])))
    return wrapped, left_out


def parameter_type(declaration: str) -> str:
    """'const int counts[]' gives 'const int *'."""
    declaration, arrays = re.subn(r"\s*\[\w*\]", "", declaration.strip())
    words = re.findall(r"\w+|\*", declaration)
    if len(words) > 1 and words[-1] != "*":
        words.pop()
    return " ".join(words + ["*"] * arrays)


def read_prototypes(header: str) -> dict[str, list[str]]:
    """Returns each function's parameter types, by its name without MPI_."""
    found = re.findall(r"\b\w+\s+\*?MPI_(\w+)\s*\(([^()]*)\)", header)
    return {
        name: [parameter_type(each) for each in parameters.split(",")]
        for name, parameters in found
        if not name.endswith(("_function", "_fn"))
    }
