"""Places to run workers. Each implements `protocol.Executor`, and is built from a `SupervisorConfig`."""

EXECUTORS = {
    "local": f"{__name__}.local:LocalExecutor",
    "ray": f"{__name__}.ray.executor:RayExecutor",
}
