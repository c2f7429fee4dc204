"""`LocalClient`: the methods of `Client` that commands use, carried out on a data folder with no server.

Each method parses its arguments with the model that the route uses, calls the same service, and returns
the same record. A service is imported when it is first needed, so that a command starts quickly.
The modules are named as those of `rlboard.client`.
"""

from rlboard.cli.local_client.code import LocalCode
from rlboard.cli.local_client.evaluations import LocalEvaluations
from rlboard.cli.local_client.folders import LocalFolders
from rlboard.cli.local_client.results import LocalResults
from rlboard.cli.local_client.runs import LocalRuns
from rlboard.cli.local_client.studies import LocalStudies
from rlboard.cli.local_client.sweeps import LocalSweeps
from rlboard.cli.local_client.weights import LocalWeights


class LocalClient(
    LocalRuns,
    LocalSweeps,
    LocalStudies,
    LocalEvaluations,
    LocalResults,
    LocalWeights,
    LocalCode,
    LocalFolders,
):
    """Stands in for `Client`, whose methods of the same names are documented there."""
