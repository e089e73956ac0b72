"""The names that people give to the user, item, time and other columns, in several languages."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Rank = tuple[int, int]  # the indices of the tier and of the form that a name matches. Lower is more certain.

_ID = "(?:id|uuid|guid|uid)"
_NUMBER = "(?:key|code|no|nr|num|number|nummer|numero|idx|index|ref|reference|sku|uri|hash|identifier)"
_ID_FORMS = (
    f"{{0}}{_ID}|id(?:de|del|do|du)?{{0}}",  # user_id, id_de_cliente
    f"{{0}}{_NUMBER}|(?:cod|code|codigo|codice|num|numero|no|ref)(?:de|del|do)?{{0}}",  # user_no, codigo_cliente
)
_BARE_FORM = "{0}"
_FORMS = (*_ID_FORMS, _BARE_FORM, "{0}(?:name|title|email|url|path)", "{0}desc(?:ription)?")
_QUALIFIERS = {"unique", "master", "global", "external", "hashed", "canonical", "variant"}  # customer_unique_id
# These make it another person or thing than the row's own, or a count.
_FOREIGN_WORD = re.compile(
    "prev|previous|next|last|first|top|favou?rite|related|similar|recommended|refer+(?:er|al|ing)|parent|original|seller"
    "|vendor|merchant|supplier|store|shop|by|has|is|n|num|number|total|payment"
)
# RecBole's or MongoDB's type, or a unit in brackets
_SUFFIX = re.compile(r":(token|float)(_seq)?$|(\.\$(oid|date|number[A-Za-z]+))+$|(?<=\w)\s*[(\[].*[)\]]$")


def name_key(name: str) -> str:
    """Keep only the letters and digits, in lower case: "User ID" and "user_id" both give "userid"."""
    return "".join(filter(str.isalnum, name.casefold()))


def fold_name(name: str) -> str:
    """`name_key`, also without accents, a unit in brackets or RecBole's `:token`: "Quantité (kg)" gives "quantite"."""
    bare_name = _SUFFIX.sub("", name)
    decomposed = unicodedata.normalize("NFKD", bare_name.casefold())
    return "".join(filter(str.isalnum, decomposed))


def split_words(name: str) -> list[str]:
    """Split a name into lower-case words and numbers: "movieId_2" gives ["movie", "id", "2"]."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


@dataclass(frozen=True)
class Names:
    """The column names that suggest one role. Names are `fold_name` before they are matched.

    Attributes:
        tiers: From the most certain to the least. Each is a string of stems, which are regular expressions, separated
            by spaces.
        forms: Regular expressions in which `{0}` stands for a stem, also from the most certain to the least.

    Example:
        "Store ID" in Names(("shop store", "branch"), forms=("{0}id", "{0}"))  # True
    """

    tiers: Sequence[str]
    forms: Sequence[str] = (_BARE_FORM,)

    def rank(self, name: str) -> Rank | None:
        """The first tier and form that `name` matches, or None."""
        key = fold_name(name)
        for tier, stems in enumerate(self.tiers):
            any_stem = f"(?:{'|'.join(stems.split())})"
            for form, pattern in enumerate(self.forms):
                if re.fullmatch(pattern.format(any_stem), key):
                    return tier, form
        return None

    def __contains__(self, name: str) -> bool:
        return self.rank(name) is not None

    def is_sure(self, name: str) -> bool:
        """For USER and ITEM: whether the name says that it is an id, or is a bare stem of the first tier.

        Any other match, such as `email` or `game`, may be a mere feature.
        """
        rank = self.rank(name)
        if rank is None:
            return False
        tier, form = rank
        return form < len(_ID_FORMS) or (tier == 0 and form == _FORMS.index(_BARE_FORM))

    def among(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that match, the most certain first."""
        matching = [name for name in names if name in self]
        return sorted(matching, key=lambda name: self.rank(name) or ())

    def among_qualified(self, names: Iterable[str]) -> list[str]:
        """Those that match only without a prefix or a qualifier, as `amazon-order-id` does. The most certain first."""
        ranks = {name: self._rank_qualified(name) for name in names if name not in self}
        return sorted((name for name, rank in ranks.items() if rank), key=lambda name: ranks[name] or ())

    def _rank_qualified(self, name: str) -> Rank | None:
        words = [word for word in split_words(_SUFFIX.sub("", name)) if word not in _QUALIFIERS]
        for start in range(len(words)):
            ending = "_".join(words[start:])
            rank = self.rank(ending)
            # A bare stem, as in `new_customer`, says too little.
            if rank and (self.forms[rank[1]] != _BARE_FORM or is_id_name(ending) or ending == "email"):
                is_minor = rank[0] > 1 and ending != "email"
                return None if is_minor or any(map(_FOREIGN_WORD.fullmatch, words[:start])) else rank
        return None


USER = Names(
    (
        "user usr uid customer cust client member reviewer shopper buyer benutzer nutzer kunde kunden utilisateur "
        "usuario cliente utente klant gebruiker kund anvandar anvandare klient uzytkownik пользователь клиент 用户",
        "visitor fullvisitor userpseudo account player listener reader viewer subscriber student learner rater "
        "consumer household profile steam besucher acheteur",
        "person contact anonymous distinct cookie email author",
    ),
    forms=_FORMS,
)
ITEM = Names(
    (
        "item iid product prod sku asin isbn asinisbn stockcode article movie film book track song lineitem artikel "
        "produkt produit producto produto prodotto articulo articolo pelicula livre libro buch товар 商品",
        "game video anime recipe course business place restaurant venue hotel listing content episode news post joke "
        "beer wine app job offer ad adgroup variant parentasin ean upc gtin barcode material poi",
        "album artist show podcast channel repo page url",
        "title titel titre titulo titolo description",
    ),
    forms=_FORMS,
)
BASKET = Names(
    (
        "order invoice basket transaction receipt bestell bestellung auftrag auftrags rechnung rechnungs commande "
        "facture pedido factura ordine fattura bestelling заказ",
        "purchase trans txn bill checkout",
    ),
    forms=_ID_FORMS,
)
BARE_BASKET = Names(("order invoice basket transaction receipt bestellung rechnung commande facture pedido ordine",))
LINE = Names(("line orderline lineitem orderitem invoiceline orderdetail",), forms=_ID_FORMS)
SESSION = Names(
    ("session usersession gasession sitzung sitzungs sesion sessione", "visit"), forms=(*_ID_FORMS, _BARE_FORM)
)
TIME = Names(
    (
        "timestamp ts datetime eventtime eventtimestamp eventts unixtime unixtimestamp unixreviewtime epoch tstamp "
        "timestampms timestamputc uts zeitstempel zeitpunkt horodatage fechahora",
        "time eventdate orderdate invoicedate transactiondate purchasedate reviewdate ratingdate tdat ratedat playedat "
        "watchedat viewedat purchasedat orderedat bestelldatum rechnungsdatum",
        "date datum fecha zeit дата время 时间",
        "createdat created createdon createddate createtime",
    )
)
CLOCK = Names(("time zeit uhrzeit heure hora ora tijd",), forms=(_BARE_FORM, ".+{0}"))
OFFSET = Names(("timeframe step seq sequence",))
POSITION = Names(("step seq sequence position pos",))
DAY_COUNTER = Names(("day",), forms=("{0}(?:number|num|no|nr|index|idx|id)?",))
DATE_PARTS = {
    "year": Names(("year yr jahr annee ano anno jaar",)),
    "month": Names(("month monat mois mes mese maand",)),
    "day": Names(("day dayofmonth tag jour dia giorno dag",)),
    "hour": Names(("hour hourofday stunde",)),
    "minute": Names(("minute",)),
    "second": Names(("second",)),
}
RATING = Names(
    (
        "rating ratings stars star starrating overall bewertung sterne valoracion calificacion puntuacion voto "
        "valutazione avaliacao beoordeling ocena оценка рейтинг 评分",
        "(?:user|my|book|movie|item|product|review|overall)(?:rating|score) ratingvalue",
        "score rate vote grade note nota",
    )
)
OUTCOME = Names(("label target purchased bought converted conversion",))
YES_NO = Names(
    ("liked like isliked thumb thumbs thumbsup votedup recommend recommended isrecommended feedback", *OUTCOME.tiers)
)
CLICKED = Names(("clicked click isclick isclicked wasclicked hasclicked clk geklickt",))
EVENT = Names(
    (
        "(?:event|action|behaviou?r|interaction|activity)(?:type|name|code|typeid|typecode)? "
        "ereignis aktion evento accion evenement",
        "type kind",
    )
)
TABLE_LABEL = Names(("label target class y outcome churn churned survived clicked click converted",))
QUANTITY = Names(
    (
        "quantity qty lineitemquantity quantityordered orderquantity units menge anzahl quantite cantidad quantita "
        "quantidade aantal количество (?:item|product|line|order|net)(?:quantity|qty) "
        "(?:quantity|qty)(?:ordered|purchased|sold)",
    )
)
STRENGTH = Names(
    (
        *QUANTITY.tiers,
        "plays playcount playcounts listens listencount scrobbles count hours hoursplayed playtime playtimeforever "
        "strength",
    )
)
TITLE = Names(
    (
        "title titel titre titulo titolo (?:item|product|movie|book|track|song|game|article|lineitem)(?:title|name)",
        "name nom nombre nome naam bezeichnung artikelname produktname designation originaltitle",
        "description (?:item|product)description beschreibung descripcion descrizione libelle",
    )
)

_ID_WORDS = {"id", "uuid", "guid", "isbn", "asin", "sku", "ean", "upc", "gtin"}
_ID_ENDING = re.compile(r"(?:user|item|order|session|event|row|product|customer|transaction|imdb|tmdb)id$")
_MEASURE_WORD = re.compile(
    "price|prices|cost|amount|total|subtotal|revenue|sales|tax|discount|value|weight|duration|ms|seconds|minutes|played"
    "|age|year|month|week|day|hour|time|date|preis|betrag|prix|montant|precio|importe|prezzo|preco|valor|prijs"
    "|zip|postcode|phone"
)
_OTHER_DATE = re.compile("birth|dob|releas|sign|regist|join|ship|deliver|expir|updat|modif|publi|due|cancel")
_STATISTIC = re.compile("rating|review|vote|stars|likes|popularity|^score$|(?:avg|average|mean)score")


def is_id_name(name: str) -> bool:
    """Whether the name says that its column holds ids, as `store_id` and `isbn` do."""
    return bool(_ID_WORDS.intersection(split_words(name)) or _ID_ENDING.search(fold_name(name)))


def is_measure_name(name: str) -> bool:
    """Whether the name says that its column holds amounts, times or other numbers that are no ids of a log."""
    return any(map(_MEASURE_WORD.fullmatch, split_words(name))) and not is_id_name(name)


def is_other_date(name: str) -> bool:
    """Whether the name is that of a date other than the event's, such as `birth_date` or `shipped_at`."""
    return bool(_OTHER_DATE.search(fold_name(name)))


def is_statistic_name(name: str) -> bool:
    """Whether the name is that of a summary of users' feedback, such as `average_rating` or `votes`."""
    return bool(_STATISTIC.search(fold_name(name)))


# Names that mark a row as the header.
_HEADER_STEMS = ("user", "item", "customer", "product", "movie", "book", "session", "order")
HEADER_NAMES = (*_HEADER_STEMS, *(f"{stem}id" for stem in _HEADER_STEMS), "id", "sku", "rating", "timestamp", "date")
