"""The controller to beat. It has a module of its own, so that editing it does not change the task."""

from battery import BUY, CAPACITY_KWH, SELL, WAIT, Observation


def timer(observation: Observation) -> int:
    """Buy in the four cheapest hours of an average day, and sell in the four dearest."""
    hour, stored = observation["hour"][0], observation["stored"][0]
    if 1 <= hour < 5 and stored < CAPACITY_KWH:
        return BUY
    if 17 <= hour < 21 and stored > 0:
        return SELL
    return WAIT
