"""`Client`: the REST API from Python. Records are the API's own JSON, as dictionaries.

Each module has the methods for one resource, and `base.py` makes the requests.
"""

from rlboard.client.base import DEFAULT_URL
from rlboard.client.code import CodeMethods
from rlboard.client.evaluations import EvaluationMethods
from rlboard.client.folders import FolderMethods
from rlboard.client.results import ResultMethods
from rlboard.client.runs import RunMethods
from rlboard.client.studies import StudyMethods
from rlboard.client.sweeps import SweepMethods
from rlboard.client.weights import WeightMethods

__all__ = ["DEFAULT_URL", "Client"]


class Client(
    SweepMethods,
    StudyMethods,
    EvaluationMethods,
    ResultMethods,
    WeightMethods,
    CodeMethods,
    FolderMethods,
    RunMethods,
):
    """A connection to an rlboard server.

    Methods raise `InvalidInput`, `NotFound`, `WrongState`, `NotAllowed`, `TooBusy` or else `RlboardError`.
    """
