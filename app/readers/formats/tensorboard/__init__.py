"""TensorBoard event files, read without TensorFlow.

`events` follows the files of one run, and `event_blocks` decodes a part of one file. `event_records` defines
the format. `event_frames` and `event_layouts` are the fast path, which decodes many records with NumPy.
"""
