"""fake_torchrun.py WORKERS NODE NODES COMMAND...: starts one node's workers as torchrun does."""

import os
import subprocess
import sys

workers, node, nodes = map(int, sys.argv[1:4])
if "DOUBLE_COUNT_GPUS" in os.environ:
    import fake_gpu

    fake_gpu.start(0)
shared = {"TORCHELASTIC_RUN_ID": "none", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
shared |= {"WORLD_SIZE": str(workers * nodes), "LOCAL_WORLD_SIZE": str(workers)}
for attempt in range(1 + int(os.environ.get("FAKE_RESTARTS", "0"))):
    shared["TORCHELASTIC_RESTART_COUNT"] = str(attempt)
    started = [
        subprocess.Popen(
            sys.argv[4:],
            env=os.environ | shared | {"RANK": str(node * workers + i), "LOCAL_RANK": str(i)},
        )
        for i in range(workers)
    ]
    status = max(abs(worker.wait()) for worker in started)
sys.exit(status)
