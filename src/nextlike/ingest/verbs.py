"""What users did in a log: whether they bought, rated, watched or viewed its items."""

from nextlike.ingest.labels.rules import WordRule
from nextlike.ingest.labels.words import Stage, parse_stage
from nextlike.ingest.schema import Schema
from nextlike.parsing import names

_ORDER_TIME = names.Names(("order purchased? invoice transaction bestell rechnungs",), forms=("{0}.*",))
_BUYER = names.Names(("customer cust buyer shopper household kunde kunden cliente acheteur klant",), forms=("{0}.*",))


def is_order_log(schema: Schema) -> bool:
    """Whether the log holds purchases: it has orders, quantities or a purchase event, or its columns say so."""
    roles = schema.roles
    if roles.basket in names.BASKET.among(roles.columns) + names.BARE_BASKET.among(roles.columns):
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
