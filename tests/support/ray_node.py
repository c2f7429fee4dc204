"""A node that joins the head, made as Ray's own `cluster_utils` makes one. It takes the parameters as JSON.

`ray start --address` refuses to while Ray is told to keep to loopback.
"""

import json
import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    Node(RayParams(**json.loads(sys.argv[1])), head=False, spawn_reaper=False)
    print("Ray runtime started", flush=True)
    signal.pause()
