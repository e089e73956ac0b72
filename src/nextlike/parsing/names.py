"""How people name columns. Each list of tiers runs from the surest names to the least sure."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Rank = tuple[int, int]  # lower is surer

_ID = "(?:id|uuid|guid|uid)"
_NUMBER = "(?:key|code|no|nr|num|number|nummer|numero|idx|index|ref|reference|sku|uri|hash|identifier)"
_FORMS = (
    f"{{0}}{_ID}|id(?:de|del|do|du)?{{0}}",
    f"{{0}}{_NUMBER}|(?:cod|code|codigo|codice|num|numero|no|ref)(?:de|del|do)?{{0}}",
    "{0}",
    "{0}(?:name|title|email|url|path)",
)


def name_key(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def folded(name: str) -> str:
    """Lower-case letters and digits, without accents, units in brackets or RecBole's `:token`."""
    name = re.sub(r":(token|float)(_seq)?$|(?<=\w)\s*[(\[].*[)\]]$", "", name)
    return "".join(letter for letter in unicodedata.normalize("NFKD", name.casefold()) if letter.isalnum())


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


@dataclass(frozen=True)
class Names:
    tiers: Sequence[str]  # each a string of stems
    forms: Sequence[str] = ("{0}",)

    def rank(self, name: str) -> Rank | None:
        key = folded(name)
        for tier, stems in enumerate(self.tiers):
            for form, pattern in enumerate(self.forms):
                if re.fullmatch(pattern.format(f"(?:{'|'.join(stems.split())})"), key):
                    return tier, form
        return None

    def __contains__(self, name: str) -> bool:
        return self.rank(name) is not None

    def is_sure(self, name: str) -> bool:
        """Whether the name is of the first tier, or says that it is an id. `email` or `game` may be a mere feature."""
        rank = self.rank(name)
        return rank is not None and (rank[1] < 2 or rank == (0, 2))

    def among(self, names: Iterable[str]) -> list[str]:
        """The names that fit, the surest first."""
        return sorted((name for name in names if name in self), key=lambda name: self.rank(name) or ())


USER = Names(
    (
        "user usr uid customer cust client member reviewer shopper buyer benutzer nutzer kunde kunden utilisateur "
        "usuario cliente utente klant gebruiker kund anvandar anvandare klient uzytkownik пользователь клиент 用户",
        "visitor fullvisitor userpseudo account player listener reader viewer subscriber student learner rater "
        "consumer household profile steam besucher acheteur",
        "person contact anonymous distinct cookie email author",
    ),
    _FORMS,
)
ITEM = Names(
    (
        "item iid product prod sku asin isbn stockcode article movie film book track song lineitem artikel produkt "
        "produit producto produto prodotto articulo articolo pelicula livre libro buch товар 商品",
        "game video anime recipe course business place restaurant venue hotel listing content episode news post joke "
        "beer wine app job offer ad variant parentasin ean upc gtin barcode material poi",
        "album artist show podcast channel repo page url",
        "title titel titre titulo titolo description",
    ),
    _FORMS,
)
BASKET = Names(
    (
        "order invoice basket transaction receipt bestell bestellung auftrag auftrags rechnung rechnungs commande "
        "facture pedido factura ordine fattura bestelling заказ",
        "purchase trans txn bill checkout",
    ),
    _FORMS[:2],
)
BARE_BASKET = Names(("order invoice basket transaction receipt bestellung rechnung commande facture pedido ordine",))
LINE = Names(("line orderline lineitem orderitem invoiceline orderdetail",), _FORMS[:2])
SESSION = Names(("session usersession gasession sitzung sitzungs sesion sessione", "visit"), _FORMS[:3])
TIME = Names(
    (
        "timestamp ts datetime eventtime eventtimestamp eventts unixtime unixtimestamp unixreviewtime epoch tstamp "
        "timestampms timestamputc zeitstempel zeitpunkt horodatage fechahora",
        "time eventdate orderdate invoicedate transactiondate purchasedate reviewdate ratingdate tdat ratedat playedat "
        "watchedat viewedat purchasedat orderedat bestelldatum rechnungsdatum",
        "date datum fecha zeit дата время 时间",
        "createdat created createdon createddate createtime",
    )
)
CLOCK = Names(("time zeit uhrzeit heure hora ora tijd",), ("{0}", ".+{0}"))
OFFSET = Names(("timeframe step seq sequence",))
POSITION = Names(("step seq sequence position pos",))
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
        "(?:event|action|behaviou?r|interaction|activity)(?:type|name)? ereignis aktion evento accion evenement",
        "type kind",
    )
)
TABLE_LABEL = Names(("label target class y outcome churn churned survived clicked click converted",))
QUANTITY = Names(
    (
        "quantity qty lineitemquantity quantityordered orderquantity units menge anzahl quantite cantidad quantita "
        "quantidade aantal количество",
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
_OTHER_DATE = re.compile("birth|dob|releas|sign|regist|join|ship|deliver|expir|updat|modif|publi|due|cancel")
_STATISTIC = re.compile("rating|review|vote|stars|likes|popularity|^score$|(?:avg|average|mean)score")


def is_id_name(name: str) -> bool:
    return bool(_ID_WORDS.intersection(words(name)) or _ID_ENDING.search(folded(name)))


def is_other_date(name: str) -> bool:
    """A date that is not when the event happened."""
    return bool(_OTHER_DATE.search(folded(name)))


def is_statistic_name(name: str) -> bool:
    return bool(_STATISTIC.search(folded(name)))


# Names that mark a row as the header.
_HEADER_STEMS = ("user", "item", "customer", "product", "movie", "book", "session", "order")
HEADER_NAMES = (*_HEADER_STEMS, *(f"{stem}id" for stem in _HEADER_STEMS), "id", "sku", "rating", "timestamp", "date")
