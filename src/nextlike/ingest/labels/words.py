"""What the words in a label column mean."""

from enum import IntEnum

from nextlike.parsing.names import fold_name, split_words


class Stage(IntEnum):
    """How far down the funnel an event type is."""

    IMPRESSION = 0
    VIEW = 1
    REJECTION = 2
    INTEREST = 3
    CART = 4
    CHECKOUT = 5
    PURCHASE = 6
    RETURN = 7


_STAGE_WORDS = {
    Stage.IMPRESSION: "impression impressions imp shown show displayed exposure viewitemlist notclicked noclick",
    Stage.VIEW: "view views viewed pv pageview productview productviewed viewitem itemview viewproduct detail "
    "detailview click clicks clicked selectitem productclicked open opened visit browse play played listen watch "
    "watched read ansicht klick vue vista",
    Stage.REJECTION: "dislike disliked skip skipped hide thumbsdown remove removefromcart productremoved unlike",
    Stage.INTEREST: "like liked thumbsup fav favorite favourite wishlist addtowishlist bookmark save saved share "
    "shared follow comment",
    Stage.CART: "cart carts addtocart addedtocart addcart cartadd atc basket addtobasket addtobag productadded "
    "warenkorb panier carrito",
    Stage.CHECKOUT: "checkout begincheckout checkoutstarted",
    Stage.PURCHASE: "purchase purchases purchased buy bought order orders ordered ordercompleted transaction sale paid "
    "checkoutcompleted gekauft bestellt conversion booking booked kauf achat compra acquisto",
    Stage.RETURN: "return returned refund refunded retoure retour",
}
_STAGES = {word: stage for stage, spellings in _STAGE_WORDS.items() for word in spellings.split()}
_UNDOING_WORDS = {"remove", "removed", "delete", "deleted", "cancel", "cancelled", "failed", "abandon", "abandoned"}
_UNDOING_WORDS |= {"pause", "paused", "stop", "stopped", "close", "closed", "exit"}
# Beside any other word, as in `purchase_intent`, a stage's name says too little.
_FILLER_WORDS = {"product", "products", "item", "items", "event", "user", "ecommerce", "add", "added", "to", "a"}
_FILLER_WORDS |= {"place", "placed", "made", "complete", "completed", "confirmed", "success", "successful"}
_STARTING_WORDS = {"start", "started", "begin", "initiate", "initiated"}
_YES = "1 yes y true t up thumbsup like liked love good positive pos recommended clicked ja oui si sim wahr vrai high"
_NO = "0 no n false f down thumbsdown dislike disliked hate bad negative neg notrecommended nein non nao falsch low"
_ANSWERS = {"👍": True, "👎": False, "+": True, "-1": False, "1.0": True, "0.0": False}
_ANSWERS |= dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)


def parse_stage(value: str) -> Stage | None:
    """The stage that an event type names, or None for an unknown word."""
    return _STAGES.get(fold_name(value))


def guess_stage(value: str) -> Stage | None:
    """`parse_stage`, or else what the words of a longer name suggest, as in `Product Purchased` and `view_cart`."""
    stage = parse_stage(value)
    if stage is not None:
        return stage
    words = set(split_words(value))
    stages = {_STAGES[word] for word in words if word in _STAGES}
    if words & _UNDOING_WORDS or stages & {Stage.REJECTION, Stage.RETURN}:
        return Stage.REJECTION
    if stages & {Stage.IMPRESSION, Stage.VIEW}:
        return Stage.VIEW
    if words - _STAGES.keys() - _FILLER_WORDS - _STARTING_WORDS:
        return None
    if Stage.PURCHASE in stages and words & _STARTING_WORDS:
        return Stage.CHECKOUT
    return max(stages, default=None)


def parse_yes_no(value: str) -> bool | None:
    """Whether the value says yes or no; None if it says neither."""
    if value in _ANSWERS:
        return _ANSWERS[value]
    return _ANSWERS.get(fold_name(value)) if value[:1].isalpha() else None


def label_key(value: str) -> str:
    """Labels match ignoring case and a final dot, which UCI's test files add."""
    return value.casefold().rstrip(". ") or value
