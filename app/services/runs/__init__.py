"""Finding, editing, controlling, moving and uploading runs."""
