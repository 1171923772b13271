"""Lists the functions that the preload exports, for all families alike: exports.py OUTPUT."""

import sys
from pathlib import Path

from table import NOTICE, Function, read_table

# MPICH's mpi_f08 has these for functions that take a buffer or a count.
FURTHER_ENDINGS = ("_f08ts_", "_f08ts_large_", "_f08_large_")


def exports(function: Function) -> str:
    in_c = f"RS_EXPORT_C(MPI_{function.name})\n" if function.is_exported else ""
    endings = () if function.is_hand_written else FURTHER_ENDINGS
    return in_c + "".join(
        f"RS_EXPORT_FORTRAN({each})\n" for each in function.fortran_symbols(*endings)
    )


def main() -> None:
    text = (
        NOTICE + '#include "wrappers/dispatch/jumps.h"\n' + "".join(map(exports, read_table()[0]))
    )
    Path(sys.argv[1]).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
