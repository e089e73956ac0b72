"""Which ids and titles are the name of a charge, such as "Postage" or "Versandkosten", and how surely."""

import re
import unicodedata
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array


class Naming(IntEnum):
    """What a name says of an item. Goods have names of the middle two kinds too, so the orders decide those."""

    GOODS = 0
    IF_CREDITED = 1  # "Manual", "Samples": a charge if it is often booked as a credit, or only to no customer
    IF_ADDED = 2  # "Delivery", "Booking fee": also if it is added once to orders of other things
    CHARGE = 3


def _split(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Words are in lower case, without accents.
_SURE = _split(
    "postage shipping surcharge discount discounts adjustment adjustments adjust rounding refund gratuity writeoff "
    "versand versandkosten lieferkosten portokosten frachtkosten verpackungskosten versandpauschale nachnahme rabatt "
    "skonto gebuhr gebuhren gebuehr zuschlag mindermengenzuschlag gutschrift trinkgeld mwst pfand "
    "frais livraison remise ajustement tva pourboire envio envios portes descuento recargo ajuste propina "
    "spedizione sconto arrotondamento frete desconto verzendkosten bezorgkosten korting toeslag statiegeld btw "
    "frakt fraktavgift wysyłka rabat доставка скидка 运费 送料 手数料"
)
_DOUBTFUL = _split(
    "delivery carriage freight courier handling packing fee fees charge charges commission tax taxes vat gst iva tip "
    "tips deposit deposits coupon coupons porto lieferung verpackung fracht expedition consegna entrega dostawa"
)
_CREDITS = _split("manual sample samples credit correction debt rebate misc miscellaneous")
# They may stand beside those words, and name no goods. "Special" is absent, for the film's sake.
_QUALIFIERS = _split(
    "and next same day days standard express expedited priority economy overnight ground air local international "
    "domestic worldwide overseas uk eu us flat rate free extra additional cost costs first second st nd class tracked "
    "recorded signed saturday home royal mail ups dhl dpd gls fedex usps bank payment transaction processing "
    "service booking admin late restocking fuel small order sales price bad insurance protection cod "
    "amazon ebay etsy paypal stripe code promo loyalty staff und de d du la le et port bancaires gastos costes y "
    "spese di e taxa custo koszt"
)
# A short name that ends in one of these is often a charge, whatever comes before: "Acme commission".
_ENDINGS = _split("fee fees charge charges surcharge postage commission discount adjustment deposit")
_COMPOUND_ENDINGS = ("gebuhr", "gebuhren", "gebuehr", "zuschlag", "versandkosten", "rabatt", "toeslag", "avgift")
_INCLUDED = _split("free no with without incl including inc plus")  # "Mug with free postage"
_MOST_WORDS = 3
_NOUNS = _SURE | _DOUBTFUL | _CREDITS


def read_namings(texts: pa.Array) -> Array:
    """The `Naming` of each id or title."""
    decomposed = pc.utf8_normalize(pc.utf8_lower(texts), "NFKD")
    unaccented = pc.replace_substring_regex(decomposed, r"\p{Mn}", "")
    has_noun = pc.match_substring_regex(unaccented, "|".join(sorted(_NOUNS.union(_COMPOUND_ENDINGS))))
    namings = np.zeros(len(texts), np.int8)
    for index in pc.indices_nonzero(has_noun).to_pylist():
        namings[index] = _read_naming(texts[index].as_py())
    return namings


def _read_naming(text: str) -> Naming:
    letters = [each for each in unicodedata.normalize("NFKD", text.lower()) if not unicodedata.combining(each)]
    words = re.findall(r"[^\W\d_]+", "".join(letters))
    nouns = [word for word in words if word in _NOUNS]
    if nouns and all(word in _NOUNS or word in _QUALIFIERS for word in words):
        is_named_fee = len(words) > 1 and words[-1] in ("fee", "fees", "charges")
        is_named_charge = len(nouns) > 1 and words[-1] == "charge"  # "Express charge" may be a charger
        if is_named_fee or is_named_charge or _SURE.intersection(nouns):
            return Naming.CHARGE
        return Naming.IF_ADDED if _DOUBTFUL.intersection(nouns) else Naming.IF_CREDITED
    if not 0 < len(words) <= _MOST_WORDS or _INCLUDED.intersection(words):
        return Naming.GOODS
    if words[-1] in _ENDINGS or words[-1].endswith(_COMPOUND_ENDINGS):
        return Naming.IF_ADDED
    return Naming.GOODS
