"""Runs every benchmark that has a target, and then lists the results beside their targets."""

import shutil
import subprocess
import sys
from pathlib import Path

from launching import ROW_MARK, output_of, parser_of

ON_THE_CPU = ["mpi_calls.py", "slowdown.py lammps", "finalize.py", "analysis.py", "importing.py"]
ON_THE_GPU = ["training.py", "training.py --parallel", "launches.py", "slowdown.py heat"]


def main():
    build, rows = parser_of(__doc__).parse_args().build, []
    has_gpu = shutil.which("nvidia-smi") and "UUID" in output_of("nvidia-smi", "-L", check=False)
    for benchmark in ON_THE_CPU + ON_THE_GPU:
        script, *words = benchmark.split()
        if benchmark in ON_THE_GPU and not has_gpu:
            rows.append(f"{ROW_MARK}{benchmark}: skipped, since there is no GPU")
            continue
        command = [sys.executable, Path(__file__).with_name(script), build, *words]
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        print(result.stdout, flush=True)
        rows += [line for line in result.stdout.splitlines() if line.startswith(ROW_MARK)]
        rows += [f"{ROW_MARK}{benchmark}: FAILED"] * bool(result.returncode)
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
