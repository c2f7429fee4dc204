"""Compiled arithmetic over float32 buffers. No kernel allocates: each writes into arrays that it is given."""
