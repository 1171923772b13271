"""strip_nsight.py FILE...: keeps only MPI's tables, since the rest describes the machine."""

import sqlite3
import sys

for path in sys.argv[1:]:
    database = sqlite3.connect(path, isolation_level=None)
    tables = [
        name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    ]
    for name in tables:
        if not name.startswith(("MPI_", "StringIds", "TARGET_INFO_SESSION")):
            database.execute(f"DROP TABLE {name}")
    database.execute("DELETE FROM StringIds WHERE value NOT GLOB 'MPI_*'")
    database.execute("VACUUM")
