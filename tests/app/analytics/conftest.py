import itertools

import pytest

from harness import write_run


@pytest.fixture
def add(tmp_path):
    """Writes one configuration, with a seed for each curve or single return."""
    numbers = itertools.count()

    def add(*curves, env="E", key="eval_return", seeds=None, algorithm="ppo", **params):
        return [
            write_run(
                tmp_path / "runs" / f"r{(number := next(numbers))}",
                curve if isinstance(curve, list) else [curve],
                key,
                env=env,
                algorithm=algorithm,
                seed=seed,
                params=params,
                name=f"name {number}",
                log_dir=f"logs/{number}",
                created_at=f"2026-01-01T00:00:{number % 60:02}",
            )
            for seed, curve in zip(seeds or itertools.count(), curves, strict=False)
        ]

    return add
