"""Numbers that the torch code and the kernels must agree on. A change here compiles the kernels again."""

import math

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
LOG_STD_RANGE = (-20.0, 2.0)
"""SAC clamps its actor's log standard deviations to this range."""
NORMALIZE_EPSILON = 1e-8
"""Added to a running variance before dividing by its root."""
NORMALIZE_CLIP = 10.0
"""Normalised observations and rewards are clipped to plus or minus this."""

FORBIDDEN = -1e30
"""The logit or Q-value of a masked action. It is finite, so that its term of the entropy is 0, not NaN."""
