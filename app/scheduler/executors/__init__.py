"""Places to run workers. Each is a class that takes a `SupervisorConfig`, for `protocol.Executor`."""

EXECUTORS = {
    "local": f"{__name__}.local:LocalExecutor",
    "ray": f"{__name__}.ray.executor:RayExecutor",
}
