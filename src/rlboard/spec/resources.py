"""What a run asks of a machine, and what a supervisor has to offer."""

from typing import Self

import msgspec
from pydantic import Field

from rlboard.spec.validation import Checked, Number, Whole

WEIGHTS_WORTH_A_GPU = 1_000_000
"""Below about this size, moving each step's data to a GPU costs more than the GPU saves."""
ENV_CALLS = 3
"""How many calls of an environment can come between two heartbeats: making, resetting and stepping it."""


class Resources(Checked):
    """What a run asks of the machine that trains it."""

    cpus: Whole = Field(1, ge=1, le=256)
    """Threads for torch. Ray reserves as many CPUs."""
    memory_mb: Whole | None = Field(None, ge=1, le=10**7)
    """The memory that Ray reserves. The default is an estimate from the run's buffers."""
    gpus: Number | None = Field(None, ge=0.01, le=1)
    """The fraction of one GPU to reserve. By default Ray reserves a whole GPU, and a single machine none."""
    gpu_memory_mb: Whole | None = Field(None, ge=1, le=10**7)
    """The GPU memory to reserve. The default is an estimate. It cannot be used with Ray."""
    env_seconds: Number | None = Field(None, ge=1, le=86_400)
    """How long a slow environment takes, at most, to be made, reset or stepped. Rarely needed under 20 s.
    The check at submission and `--hang-seconds` then allow at least three times this."""


class Needs(msgspec.Struct, frozen=True, omit_defaults=True):
    """A run's device and resources, as its job holds them."""

    device: str = "auto"
    cpus: int = 1
    memory_mb: int | None = None
    gpus: float | None = None
    gpu_memory_mb: int | None = None
    expected_gpu_mb: int | None = None
    env_seconds: float | None = None
    env_processes: int = 1
    script: str | None = None
    """The name of the script that the supervisor must have."""

    @classmethod
    def decode(cls, text: str) -> Self:
        return msgspec.json.decode(text, type=cls)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    @property
    def wants_gpu(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def gpu_number(self) -> int | None:
        """The N of `cuda:N`, or None if the run names no particular GPU."""
        number = self.device.partition(":")[2]
        return int(number) if number else None


class Offer(msgspec.Struct, frozen=True):
    """The hardware and the scripts that a supervisor can give to runs."""

    gpu_memories: tuple[int, ...] = ()
    """The memory of each of the machine's GPUs, in MB."""
    is_cluster: bool = False
    """Whether it is a Ray cluster. A cluster may grow, so a run waits for what it lacks now."""
    scripts: tuple[str, ...] = ()
    """The names of the scripts that it has been given."""

    def gpus_for(self, needs: Needs) -> list[int]:
        """The numbers of the GPUs that would suit a run if they were free."""
        return [
            number
            for number, memory in enumerate(self.gpu_memories)
            if needs.gpu_number in (None, number) and memory >= (needs.gpu_memory_mb or 0)
        ]

    def why_not(self, needs: Needs) -> tuple[str, str] | None:
        """Why the run could never train here, as the spec's field and the cause. None if it could."""
        if needs.script and self.is_cluster:
            advice = "start a worker with --scripts and --executor local"
            return "algorithm", f"{needs.script} is a script, and scripts do not run on Ray; {advice}"
        if needs.script and needs.script not in self.scripts:
            return "algorithm", f"no known worker has the script {needs.script}; start one with --scripts"
        if self.is_cluster:
            if needs.gpu_number is not None:
                return "device", f"Ray chooses the GPU, so ask for cuda and not {needs.device}"
            if needs.gpu_memory_mb:
                return "resources.gpu_memory_mb", "Ray does not count it; ask for a share with resources.gpus"
            return None
        if not needs.wants_gpu or self.gpus_for(needs):
            return None
        if (needs.gpu_number or 0) >= (count := len(self.gpu_memories)):
            found = {0: "no GPU", 1: "one GPU"}.get(count, f"{count} GPUs")
            return "device", f"{needs.device} was asked for, but torch finds {found} where the runs train"
        most = max(self.gpu_memories) if needs.gpu_number is None else self.gpu_memories[needs.gpu_number]
        return "resources.gpu_memory_mb", f"is {needs.gpu_memory_mb:,}, but {needs.device} has {most:,} MB"
