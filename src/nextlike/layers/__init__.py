"""Tensors in, tensors out: the blocks that models are wired from, and the losses."""
