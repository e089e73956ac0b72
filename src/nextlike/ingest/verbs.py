"""What users did in a log: whether they bought, rated, watched or viewed its items."""

from nextlike.data.events import LEVELS
from nextlike.ingest.labels.rules import WordRule
from nextlike.ingest.labels.words import Stage, parse_stage
from nextlike.ingest.schema import Schema
from nextlike.parsing import names

BOUGHT = "bought"
RATED = "rated"
NEUTRAL = "picked"  # where nothing says what users did

_VERBS_BY_COLUMN = {
    "watched": names.Names(("movie film pelicula video anime episode watched",), forms=("{0}.*",)),
    "played": names.Names(("track song artist album podcast game plays playcount played listen",), forms=("{0}.*",)),
    "viewed": names.Names(("page url viewed",), forms=("{0}.*",)),
}
_VERBS_BY_STEM = {
    "click": "clicked",
    "watch": "watched",
    "play": "played",
    "listen": "played",
    "read": "read",
    "like": "liked",
    "thumbsup": "liked",
    "fav": "saved",
    "wishlist": "saved",
    "bookmark": "saved",
    "save": "saved",
    "share": "shared",
    "follow": "followed",
    "book": "booked",
}
_VERBS_BY_STAGE: dict[Stage | None, str] = {
    Stage.VIEW: "viewed",
    Stage.CART: "added to the cart",
    Stage.CHECKOUT: "added to the cart",
    Stage.PURCHASE: BOUGHT,
}
_ORDER_TIME = names.Names(("order purchased? invoice transaction bestell rechnungs",), forms=("{0}.*",))
_BUYER = names.Names(("customer cust buyer shopper household kunde kunden cliente acheteur klant",), forms=("{0}.*",))


def is_order_log(schema: Schema) -> bool:
    """Whether the log holds purchases: it has orders, quantities or a purchase event, or its columns say so."""
    roles = schema.roles
    if roles.basket is not None and (roles.basket in names.BASKET or roles.basket in names.BARE_BASKET):
        return True
    if roles.strength is not None and roles.strength in names.QUANTITY:
        return True
    if isinstance(schema.rule, WordRule) and schema.has_event_types:
        return Stage.PURCHASE in map(parse_stage, schema.rule.values)
    if schema.rule is not None or roles.clicked or roles.session:
        return False
    if roles.basket is not None:
        return True
    has_buyers = roles.strength is None and roles.user is not None and roles.user in _BUYER
    return has_buyers or any(name in _ORDER_TIME for name in roles.time)


def choose_verbs(schema: Schema) -> list[str | None]:
    """What an event of each level was, from level 0, which has no rating or type. None for one such as a skip."""
    verbs: list[str | None] = [_choose_plain_verb(schema)] * LEVELS
    if isinstance(schema.rule, WordRule) and schema.has_event_types:
        verbs = [NEUTRAL] * LEVELS
        for level, value in enumerate(schema.rule.values[: LEVELS - 2], start=1):  # the last level is shared
            verbs[level] = _choose_event_verb(value)
    elif schema.has_ratings:
        verbs[1:] = [RATED] * (LEVELS - 1)
    return verbs


def _choose_plain_verb(schema: Schema) -> str:
    roles = schema.roles
    if is_order_log(schema):
        return BOUGHT
    if roles.clicked:
        return "clicked"
    for column in (roles.item, roles.strength, *roles.time):
        for verb, columns in _VERBS_BY_COLUMN.items():
            if column is not None and column in columns:
                return verb
    return "viewed" if roles.session else NEUTRAL


def _choose_event_verb(event_type: str) -> str | None:
    stage = parse_stage(event_type)
    if stage in (Stage.IMPRESSION, Stage.REJECTION, Stage.RETURN):
        return None
    if stage is not None:
        for stem, verb in _VERBS_BY_STEM.items():
            if stem in names.fold_name(event_type):
                return verb
    return _VERBS_BY_STAGE.get(stage, NEUTRAL)
