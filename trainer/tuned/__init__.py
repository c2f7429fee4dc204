"""The algorithms for MLPs on a CPU, on compiled kernels.

Each extends its torch definition, whose parameters, networks and schedules it keeps, and replaces `act` and
`learn`. The networks' tensors become views of flat buffers, so checkpoints are the same.
"""
