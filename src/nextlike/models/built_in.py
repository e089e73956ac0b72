"""The models that come with nextlike: one short file each, and one line here."""

from nextlike.models.afm import Afm
from nextlike.models.arfm import Arfm, ArfmPaper
from nextlike.models.base import Model
from nextlike.models.bst import Bst
from nextlike.models.cl4srec import Cl4sRec
from nextlike.models.counts import Counter, Ease, ItemKnn, Popular
from nextlike.models.deep_crossing import DeepCrossing
from nextlike.models.deepfm import DeepFm
from nextlike.models.dien import Dien
from nextlike.models.din import Din
from nextlike.models.duorec import DuoRec
from nextlike.models.fatrec import FatRec
from nextlike.models.fatrec_paper import FatRecPaper
from nextlike.models.fm import Fm
from nextlike.models.fmlp import Fmlp
from nextlike.models.gru4rec import Gru4Rec
from nextlike.models.nfm import Nfm
from nextlike.models.sasrec import SasRec
from nextlike.models.signals_only import SignalsOnly
from nextlike.models.wide_deep import WideDeep

MODELS: dict[str, type[Model]] = {
    "fatrec": FatRec,
    "fatrec-paper": FatRecPaper,
    "sasrec": SasRec,
    "gru4rec": Gru4Rec,
    "cl4srec": Cl4sRec,
    "duorec": DuoRec,
    "fmlp": Fmlp,
    "bst": Bst,
    "din": Din,
    "dien": Dien,
    "signals": SignalsOnly,
    "ease": Ease,
    "item-knn": ItemKnn,
    "counter": Counter,
    "popular": Popular,
    "arfm": Arfm,
    "arfm-paper": ArfmPaper,
    "fm": Fm,
    "nfm": Nfm,
    "afm": Afm,
    "deepfm": DeepFm,
    "wide-deep": WideDeep,
    "deep-crossing": DeepCrossing,
}
