from in_memory import memory_folder, tmp_path  # noqa: F401
