"""Item and user vectors, for an export and for `Recommender.item_vectors` and `user_vectors` alike."""

from typing import Any, NamedTuple

import numpy as np
import torch

from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.models.base import NEXT
from nextlike.ranking.ranker import Ranker


class Vectors(NamedTuple):
    """Vectors with their ids. User vector · item vector + item bias is the network's next-item logit.

    Attributes:
        ids: An array of ids, as in the `item` or `user` column of a list.
        vectors: A float32 array with a row for each id.
        bias: Each item's bias. None for users, and for a model that does not predict the next item.

    Example:
        logits = model.user_vectors().vectors @ model.item_vectors().vectors.T + model.item_vectors().bias
    """

    ids: Any
    vectors: Array
    bias: Array | None = None


def compute_item_vectors(preprocessor: Preprocessor, ranker: Ranker) -> Vectors:
    codes = np.arange(1, len(preprocessor.items))  # 0 is the unknown item
    ids = preprocessor.items.ids(codes)
    if NEXT not in ranker.model.learns:
        return Vectors(ids, ranker.vectors.detach().numpy()[codes])
    with torch.no_grad():
        keys, bias = ranker.model.keys(torch.arange(len(ranker.vectors)), ranker.vectors.clone())
    return Vectors(ids, keys.detach().numpy()[codes], bias.detach().numpy()[codes])


def compute_user_vectors(preprocessor: Preprocessor, histories: Histories, ranker: Ranker) -> Vectors:
    codes = np.arange(1, len(preprocessor.users))
    vectors = ranker.user_vectors(histories, codes)
    return Vectors(preprocessor.users.ids(codes), vectors.numpy())
