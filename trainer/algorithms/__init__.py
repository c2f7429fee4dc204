"""The algorithms, each written once, in torch.

`trainer/compiled` has faster versions of the methods that act and compute gradients, and nothing else.
"""
