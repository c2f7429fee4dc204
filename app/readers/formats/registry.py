"""The table of formats. Each is a function that turns the new part of a log into points."""

from rlboard.app.readers.formats.mlflow.metrics import read_mlflow_database, read_mlflow_files
from rlboard.app.readers.formats.sacred import read_sacred
from rlboard.app.readers.formats.sb3.evaluations import read_evaluations
from rlboard.app.readers.formats.sb3.monitor import read_monitors
from rlboard.app.readers.formats.tables.csv_rows import read_csv
from rlboard.app.readers.formats.tables.json_documents import read_json_document
from rlboard.app.readers.formats.tables.json_rows import read_jsonl
from rlboard.app.readers.formats.tensorboard.events import read_events
from rlboard.app.readers.formats.wandb.history import read_wandb
from rlboard.app.readers.protocol import Format

FORMATS: dict[str, Format] = {
    "jsonl": read_jsonl,
    "json": read_json_document,
    "csv": read_csv,
    "monitor": read_monitors,
    "evaluations": read_evaluations,
    "events": read_events,
    "wandb": read_wandb,
    "mlflow": read_mlflow_files,
    "mlflow_db": read_mlflow_database,
    "sacred": read_sacred,
}
