"""Choose how much of a table model's logit comes from its count network."""

import numpy as np
from scipy.special import expit

from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import log_loss
from nextlike.evaluation.predictions import like_logits
from nextlike.models.count_network import CountNetwork
from nextlike.ranking.ranker import Ranker

SHARES = np.linspace(0, 1, 11)


def fit_count_share(ranker: Ranker, validation: Holdout) -> None:
    """Give the model's count networks, if it has any, the share with the lowest log loss on the validation rows."""
    networks = [module for module in ranker.model.modules() if isinstance(module, CountNetwork)]
    if not networks:
        return

    def set_share(share: float) -> None:
        for network in networks:
            network.share.fill_(share)

    set_share(0)
    of_embeddings = like_logits(ranker, validation)
    set_share(1)
    of_counts = like_logits(ranker, validation)
    liked = validation.labelled.label > 0
    losses = [log_loss(liked, expit(share * of_counts + (1 - share) * of_embeddings)) for share in SHARES]
    set_share(SHARES[np.argmin(losses)])
