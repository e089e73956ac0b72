"""Give each column its role: from the options, then from its name, then from what it holds."""

import numpy as np

from nextlike.errors import NextlikeError
from nextlike.ingest.features.personal import describes_users, is_contact_column, is_personal_number, is_postal_column
from nextlike.ingest.labels.words import Stage, answer, label_key, stage
from nextlike.ingest.options import Command, flag
from nextlike.ingest.roles.cancellations import find_status_columns
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.roles.time_columns import counts_within, given_time_columns, guess_time_columns
from nextlike.parsing import names
from nextlike.parsing.columns import columns_of, is_link, is_mostly_distinct, is_row_number, named_column, sample
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding
from nextlike.parsing.groups import groups
from nextlike.parsing.numbers import is_numeric, parse_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.times import looks_like_time

FEW_VALUES = 64
RATING_TOP = 100  # in a column with no name, larger whole numbers are counts


def find_roles(table: Table, command: Command, ignored: list[str], tabular: bool) -> tuple[Roles, list[Finding]]:
    roles = _given_roles(table, command, ignored)
    # A frame made without names has the columns 0, 1, 2.
    named = table.has_header and not all(map(str.isdigit, table.columns))
    findings = _guess_ids(table, roles, command) if named else _guess_by_position(table, roles, command)
    if not _is_log(table, roles, command):
        _make_table(table, roles, command)
        findings = []
    else:
        _guess_log_columns(table, roles, command)
    if not roles.time and not command.options.file_order:
        roles.time = guess_time_columns(table, roles.free + roles.context, roles.user, command, roles.is_table)
    yes_no = roles.label is not None and _two_valued(table, roles.label)
    roles.keeps_every_row = roles.is_table or (tabular and yes_no)
    if roles.keeps_every_row and not command.options.strength_col:
        roles.strength = None  # a feature like any other
    if not roles.keeps_every_row:
        roles.status = find_status_columns(table, roles)
        roles.line = _line_column(roles)
    _assign_the_rest(table, roles, reads_history=not tabular)
    return roles, (_read_as(roles) if roles.is_table or yes_no else []) + findings


def _is_log(table: Table, roles: Roles, command: Command) -> bool:
    options, owner = command.options, roles.user or roles.basket
    if roles.item is None or owner is None:
        return False
    may_be_table = options.label_col is not None and _two_valued(table, roles.label or "")
    if may_be_table and not options.item_col and not len(Distinct.of(table.columns[roles.item])):
        return False
    if options.user_col or options.basket_col or (roles.user and not may_be_table):
        return True
    if (
        may_be_table
        and roles.user
        and not (options.item_col or names.USER.is_sure(owner) or names.ITEM.is_sure(roles.item))
    ):
        return False  # such as author and title
    # One row for each customer or transaction is a table, even if a column is named product.
    return not is_mostly_distinct(Distinct.of(table.columns[owner]))


def _read_as(roles: Roles) -> list[Finding]:
    """Data with a yes/no column can be read either way, and the ways learn from different rows and columns."""
    if roles.is_table:
        return [Finding("read as", "a table of separate rows, not a log of users and items", "--user-col, --item-col")]
    if roles.keeps_every_row:
        text = (
            "a table, since the model reads no history: every row is kept and the other columns feed like, "
            "so ignore any that is known only afterwards"
        )
        return [Finding("read as", text, "--ignore, --model")]
    text = "a log, since it has users and items"
    if apart := roles.details + roles.free:
        text += f", so a row's own {roles.shown(*apart)} will not feed its like unless named as context"
    return [Finding("read as", f"{text}; arfm would learn from every row and column", "--context, --model arfm")]


def _given_roles(table: Table, command: Command, ignored: list[str]) -> Roles:
    options = command.options
    roles = Roles(list(table.columns), table.has_header, ignored=ignored)
    claims = [(name, "--ignore") for name in ignored]
    for role in ("user", "item", "label", "basket", "strength"):
        if (name := getattr(options, f"{role}_col")) is not None:
            setattr(roles, role, named_column(table, name, flag(f"{role}_col")))
            claims.append((getattr(roles, role), flag(f"{role}_col")))
    roles.context = list(dict.fromkeys(named_column(table, name, "--context") for name in options.context))
    if options.time_col is not None:
        roles.time = given_time_columns(table, options.time_col)
    claims += [(name, "--context") for name in roles.context]
    claims += [(name, "--time-col") for name in roles.time if name not in roles.context]
    claimed: dict[str, str] = {}
    for name, option in claims:
        if claimed.setdefault(name, option) != option:
            raise NextlikeError(f"{claimed[name]} and {option} both name the column {name}. Give it one role.")
    return roles


def _guess_ids(table: Table, roles: Roles, command: Command) -> list[Finding]:
    roles.item = roles.item or _surest(table, roles.free, names.ITEM, "item_col", command)
    roles.session = next(iter(names.SESSION.among(roles.free)), None)
    if roles.user:
        return []
    roles.user = _surest(table, roles.free, names.USER, "user_col", command)
    blank = _blank_share(table, roles.user) if roles.user else 1
    stand_ins = [*names.USER.among(roles.free), *filter(None, [roles.session])] if blank > 0.5 else []
    full = next((name for name in stand_ins if _blank_share(table, name) < blank / 2), None)
    if full is None or not roles.item:
        if not roles.user and not roles.label:
            roles.basket = roles.basket or _order_column(roles)
        return []
    reason = f"{roles.user} is blank in {blank:.0%} of rows" if roles.user else "no column names a user"
    roles.user = full
    return [Finding("history", f"each {full} is a history, since {reason}", "--user-col")]


def _order_column(roles: Roles) -> str | None:
    return next(iter(names.BASKET.among(roles.free) + names.BARE_BASKET.among(roles.free)), None)


def _line_column(roles: Roles) -> str | None:
    """`Lineitem sku` names a product, though it is spelled like a line's number."""
    found = [name for name in names.LINE.among(roles.free) if not names.folded(name).endswith("sku")]
    return found[0] if roles.basket and found else None


def _blank_share(table: Table, name: str) -> float:
    return float((sample(table.columns[name]).index < 0).mean())


def _surest(table: Table, free: list[str], spellings: names.Names, option: str, command: Command) -> str | None:
    # In a table of bank calls, `contact` and `job` are categories.
    found = [name for name in spellings.among(free) if spellings.is_sure(name) or not _is_category(table, name)]
    found = [name for name in found if _blank_share(table, name) < 1] or found
    for rival in found[1:]:
        if spellings.rank(rival) == spellings.rank(found[0]) and not _same_things(table, found[0], rival):
            raise NextlikeError(
                f"In {table.name}, either {found[0]} or {rival} could be the {option.removesuffix('_col')}. Run one of"
                f"{command.adding(**{option: found[0]})}{command.adding(**{option: rival})}"
            )
    return next(iter(found), None)


def _is_category(table: Table, name: str) -> bool:
    return len(sample(table.columns[name])) < min(15, len(table) / 50)


def _same_things(table: Table, first: str, second: str) -> bool:
    one, other = Distinct.of(table.columns[first]), Distinct.of(table.columns[second])
    return bool((groups(one.index) == groups(other.index)).all())


def _guess_by_position(table: Table, roles: Roles, command: Command) -> list[Finding]:
    """With no header, a log is user, item and at most one more column, with a time anywhere."""
    free = [name for name in roles.free if len(table.columns) < 4 or not is_row_number(table, name)]
    unnamed = [role for role in ("user", "item") if getattr(roles, role) is None]
    dated = [name for name in free if not roles.time and looks_like_time(table.columns[name])]
    # Long numbers where the ids should stand are ids.
    time = [name for name in dated if name not in free[: len(unnamed)] or not _numeric(table, name)][-1:]
    free = [name for name in free if name not in time]
    ids, rest = free[: len(unnamed)], free[len(unnamed) :]
    measured = any(sample(table.columns[name]).share_matching(r"^-?\d*[.,]\d*[1-9]$") > 0.5 for name in ids)
    few = any(_two_valued(table, name) for name in ids) and len(table) > 20
    too_wide = len(rest) + (roles.label is not None) > 1 and len(unnamed) == 2
    if len(ids) < len(unnamed) or (len(unnamed) == 2 and (measured or few)):
        return []
    if too_wide and not (len(rest) == 2 and not time and not roles.label and counts_within(table, rest[-1], ids[0])):
        return []
    for role, name in zip(unnamed, ids, strict=True):
        setattr(roles, role, name)
    if rest and not time and not roles.time and roles.user and counts_within(table, rest[-1], roles.user):
        time = [rest.pop()] if len(rest) > 1 or _has_no_gaps(table, rest[-1], roles.user) else []
    roles.time = roles.time or time
    if len(rest) == 1 and not roles.label:
        cells = sample(table.columns[rest[0]])
        whole = cells.share_matching(r"^\d+$") == 1
        if whole and np.nanmax(parse_numbers(table, rest[0])) > RATING_TOP and command.options.like is None:
            roles.strength = roles.strength or rest[0]
        elif len(cells) <= FEW_VALUES or is_numeric(cells.values):
            roles.label = rest[0]
    return []


def _has_no_gaps(table: Table, name: str, user: str) -> bool:
    """Play counts and a few ratings can differ within each user too, but do not run 1, 2, 3."""
    owners = Distinct.of(table.columns[user])
    return bool((parse_numbers(table, name) <= owners.spread(owners.counts, len(table))).all())


def _guess_log_columns(table: Table, roles: Roles, command: Command) -> None:
    roles.basket = roles.basket or _order_column(roles)
    counts = (name for name in names.STRENGTH.among(roles.free) if sample(table.columns[name]).share_matching(r"\d"))
    roles.strength = roles.strength or next(counts, None)
    candidates = [*roles.free, *filter(None, [roles.label])]
    roles.clicked = next((name for name in names.CLICKED.among(candidates) if _says_yes_or_no(table, name)), None)
    roles.title = next((name for name in names.TITLE.among(roles.free) if _names_items(table, name, roles)), None)
    roles.label = roles.label or _log_label(table, roles, command)


def _names_items(table: Table, name: str, roles: Roles) -> bool:
    """A column called `name` may be the customer's, which must never become a product's title."""
    if roles.user is None or roles.item is None:
        return True
    texts = Distinct.of(table.columns[name]).index

    def texts_each(role: str) -> float:
        owner = Distinct.of(table.columns[role]).index
        both = (texts >= 0) & (owner >= 0)
        pairs = np.unique(owner[both].astype(np.int64) << 32 | texts[both])
        return len(pairs) / max(len(np.unique(pairs >> 32)), 1)

    return texts_each(roles.item) <= min(2, texts_each(roles.user))


def _log_label(table: Table, roles: Roles, command: Command) -> str | None:
    like = command.options.like
    held = {name: sample(table.columns[name]).values for name in [*roles.free, *filter(None, [roles.clicked])]}
    words = {name: values.to_pylist() for name, values in held.items() if len(values) <= FEW_VALUES}
    # `paid` and `refunded` are event types as well, but in a status column they speak of one order.
    status = [name for name in find_status_columns(table, roles) if _only_sales(words.get(name, []))]
    rated = [name for name in names.RATING.among(held) if _is_rating(table, name) or names.RATING.rank(name) == (0, 0)]
    found = [
        *rated,
        *(name for name in names.YES_NO.among(held) if _is_rating(table, name)),
        *(name for name in names.EVENT.among(words) if any(stage(word) is not None for word in words[name])),
        *(name for name, values in words.items() if _are_event_types(values) and name not in status),
        *filter(None, [roles.clicked]),
    ]
    if like is None:
        return next(iter(found), None)
    wanted = {label_key(part.strip()) for part in like.split(",") if any(map(str.isalpha, part))}
    holders = [name for name in [*found, *words] if wanted & set(map(label_key, words.get(name, ())))]
    if found := holders + found + names.EVENT.among(words):
        return found[0]
    raise NextlikeError(
        f"--like is a rule on a column of ratings or event types, and none was found in {table.name}. "
        f"Name it with --label-col. {columns_of(table)}"
    )


def _are_event_types(values: list[str]) -> bool:
    return len(values) > 1 and None not in map(stage, values)


def _only_sales(values: list[str]) -> bool:
    return all(stage(value) in (Stage.PURCHASE, Stage.RETURN) for value in values)


def _make_table(table: Table, roles: Roles, command: Command) -> None:
    options, guessed = command.options, (roles.user, roles.item)
    roles.is_table, roles.session, roles.basket = True, None, None
    for role, spellings in (("user", names.USER), ("item", names.ITEM)):
        name = getattr(roles, role)
        if name is None or getattr(options, f"{role}_col") is not None:
            continue
        ids = Distinct.of(table.columns[name])
        if not spellings.is_sure(name) or not len(ids) or is_mostly_distinct(ids):
            setattr(roles, role, None)
    candidates = [*names.TABLE_LABEL.among(roles.free), *(name for name in roles.columns[-1:] if name in roles.free)]
    if options.like is None:
        candidates = [name for name in candidates if _two_valued(table, name)]
    elif names.RATING.among(roles.free) or names.TIME.among(candidates):
        candidates = []
    roles.label = roles.label or next(iter(candidates), None)
    if roles.label is None:
        raise _neither_log_nor_table(table, roles, command, *guessed)


def _neither_log_nor_table(
    table: Table, roles: Roles, command: Command, user: str | None, item: str | None
) -> NextlikeError:
    missing = [role for role, name in (("user", user), ("item", item)) if name is None]
    spare = [name for name in roles.free if name not in (user, item) and not is_row_number(table, name)]
    spare = [name for name in spare if name not in names.TIME and name not in names.RATING] + ["COLUMN"] * 2
    cure = {f"{role}_col": name for role, name in zip(missing, spare, strict=False)}
    return NextlikeError(
        f"Cannot tell which column of {table.name} is the {' and which the '.join(missing)}. {columns_of(table)} "
        f"For a log, name {'them' if len(missing) > 1 else 'it'}, for example{command.adding(**cure)}\n"
        "For a plain table, name its yes/no column with --label-col."
    )


def _assign_the_rest(table: Table, roles: Roles, *, reads_history: bool) -> None:
    roles.personal = _personal_columns(table, roles)
    rest = [name for name in roles.free if not is_row_number(table, name)]
    cells = {name: sample(table.columns[name]) for name in rest}
    if roles.keeps_every_row:
        keys = [
            name for name in rest if names.is_id_name(name) and is_mostly_distinct(Distinct.of(table.columns[name]))
        ]
        features = {*rest, *roles.context, *(roles.time if roles.is_table else ())} - set(keys)
        roles.context = [name for name in roles.columns if name in features]
        return
    for name in rest if reads_history else ():
        values = cells[name]
        is_id = names.is_id_name(name) or any(name in each for each in (names.USER, names.ITEM, names.BASKET))
        plain = is_numeric(values.values) or (len(values) <= FEW_VALUES and not is_mostly_distinct(values))
        varies = len(values) + (values.index < 0).any() > 1
        if plain and varies and not (is_id or is_link(values) or looks_like_time(table.columns[name])):
            roles.details.append(name)
    if roles.details and roles.user:
        user = Distinct.of(table.columns[roles.user]).index
        roles.personal += [name for name in roles.details if describes_users(table, name, user)]
        roles.details = [name for name in roles.details if name not in roles.personal]


def _personal_columns(table: Table, roles: Roles) -> list[str]:
    """A plain table keeps its postal codes, and with no user column its long numbers, which may be shops' ids."""
    if not roles.free:
        return []
    user = Distinct.of(table.columns[roles.user]).index if roles.user else None

    def is_personal(name: str) -> bool:
        if is_contact_column(table, name) or (is_postal_column(name) and not roles.is_table):
            return True
        return (user is not None or not roles.is_table) and is_personal_number(table, name, user)

    return list(filter(is_personal, roles.free))


def _numeric(table: Table, name: str) -> bool:
    return is_numeric(sample(table.columns[name]).values)


def _is_rating(table: Table, name: str) -> bool:
    return _numeric(table, name) or _says_yes_or_no(table, name)


def _says_yes_or_no(table: Table, name: str) -> bool:
    values = sample(table.columns[name]).values
    return 0 < len(values) <= FEW_VALUES and all(answer(label_key(value)) is not None for value in values.to_pylist())


def _two_valued(table: Table, name: str) -> bool:
    values = Distinct.of(table.columns[name]).values
    return len(values) <= FEW_VALUES and len({label_key(value) for value in values.to_pylist()}) == 2
