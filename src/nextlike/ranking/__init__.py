"""Ranking in stages: retrieve, filter, score, re-rank, top k. Serving and evaluation both go through `pipeline`."""
