"""Item vectors from a co-occurrence graph, which a network's item embeddings start from."""

import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import embedding_bag

from nextlike.data.fields import Array

FACTORISED_ITEMS = 100_000  # a larger graph has only its best connected items factorised
FACTORISED_ENTRIES = 8_000_000
OVERSAMPLING = 9
POWER_ITERATIONS = 3


def spectral_vectors(graph: sparse.csr_array, width: int, rng: np.random.Generator) -> Array:
    """Unit item vectors; zero for an item with no neighbours. A large catalogue's tail is placed by its neighbours."""
    items = graph.shape[0]
    core_size = min(FACTORISED_ITEMS, FACTORISED_ENTRIES * items // max(graph.nnz, 1))
    if items <= core_size:
        return _factorise(graph, width, rng)

    degree = graph.sum(0) + graph.sum(1)
    core = np.sort(np.argpartition(-degree, core_size)[:core_size])
    core_vectors = _factorise(graph[core][:, core], width, rng)
    vectors = np.zeros((items, width), np.float32)
    for _ in range(2):  # the second round reaches items with no neighbour in the core
        vectors[core] = core_vectors
        vectors = _normalise(_multiply(graph, vectors))
    vectors[core] = np.where(core_vectors.any(1, keepdims=True), core_vectors, vectors[core])
    return vectors


def _factorise(graph: sparse.csr_array, width: int, rng: np.random.Generator) -> Array:
    """A randomised truncated SVD (Halko et al. 2011) of the symmetric, degree-normalised graph."""
    graph = (graph + graph.T).astype(np.float32, copy=False)
    degree = graph.sum(1)
    scale = (degree + 0.3 * degree.mean() + 1e-9) ** -0.5
    graph.data *= scale.repeat(np.diff(graph.indptr)) * scale[graph.indices]

    basis = rng.standard_normal((graph.shape[0], width + OVERSAMPLING), np.float32)
    for _ in range(POWER_ITERATIONS):
        basis = _orthonormalise(_multiply(graph, _multiply(graph, basis)))
    values, rotation = np.linalg.eigh(basis.T @ _multiply(graph, basis))
    leading = slice(-2, -width - 2, -1)  # the first component is only popularity
    return _normalise(basis @ rotation[:, leading] * np.sqrt(np.abs(values[leading])))


def _orthonormalise(basis: Array) -> Array:
    values, rotation = np.linalg.eigh((basis.T @ basis).astype(float))
    lengths = np.sqrt(np.maximum(values, 1e-6 * values[-1] + 1e-30))
    return basis @ (rotation / lengths).astype(np.float32)


def _multiply(graph: sparse.csr_array, vectors: Array) -> Array:
    """`graph @ vectors`, several times faster than SciPy's."""
    product = embedding_bag(
        torch.from_numpy(graph.indices),
        torch.from_numpy(vectors),
        offsets=torch.from_numpy(graph.indptr[:-1]),
        mode="sum",
        per_sample_weights=torch.from_numpy(graph.data),
    )
    return product.numpy()


def _normalise(vectors: Array) -> Array:
    """Scale each row to length 1, in place."""
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-12
    return vectors
