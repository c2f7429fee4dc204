"""A parser for each format of log file, as one module or one package.

`registry` lists them. `tail`, `whole_files`, `resumes`, `limits` and `protobuf` are shared by several
formats.
"""
