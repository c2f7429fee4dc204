"""These names have moved to `rlboard.stats.confidence_intervals`. Import them from there."""

from rlboard.stats.confidence_intervals import ALPHA as ALPHA
from rlboard.stats.confidence_intervals import Sample as Sample
from rlboard.stats.confidence_intervals import holm_level as holm_level
from rlboard.stats.confidence_intervals import mean_interval as mean_interval
from rlboard.stats.confidence_intervals import missed_failure_rate as missed_failure_rate
from rlboard.stats.confidence_intervals import p_value as p_value
from rlboard.stats.confidence_intervals import t_quantile as t_quantile
from rlboard.stats.confidence_intervals import welch_interval as welch_interval
