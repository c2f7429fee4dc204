"""Running the queued jobs.

A supervisor (`supervisor.py`) claims jobs from the queue, starts a worker for each through an executor,
watches it (`slot.py`), and records how it ended (`attempt_end.py`). `process.py` is the entry point of the
supervisor's process, and `watchdog.py` is how a server keeps one running.
"""
