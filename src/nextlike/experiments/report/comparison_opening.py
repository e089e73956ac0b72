"""What to ship, from the standings of `fit` or `compare`."""

from nextlike.api.question_words import describe_figures, describe_question
from nextlike.api.summary import MIN_TEST_SIZE
from nextlike.experiments.report.glossary import introduce_method
from nextlike.experiments.report.opening import Opening, Tile, advise, compare_plainly, describe_lists, format_gain
from nextlike.experiments.standings import Standings
from nextlike.experiments.verdict import label_metric, name_close_models, name_task, write_verdict
from nextlike.parsing.findings import format_count


def write_opening(standings: Standings, verb: str) -> Opening:
    """Choose a model by the first task that it has, and give that model's own figures for every question."""
    metrics = [metric for metric in standings.deciding_metrics if standings.sample_size(metric) >= MIN_TEST_SIZE]
    if not metrics:
        return _open_without_test(standings)
    metric = metrics[0]
    model = standings.find_best_model(metric)
    simple = standings.references(metric).get("best_baseline")
    if simple is None:
        return Opening(write_verdict(standings))

    remarks = introduce_method(simple)
    close = name_close_models(standings, model, metric)
    if close:
        remarks.append(f"This test cannot tell {model} from {close}, so the cheaper to run would do.")
    for other_metric in metrics[1:]:
        remarks += _name_better_model(standings, model, other_metric)
    if model == simple:
        untested = f"No trained model was tested at {name_task(standings, metric)}."
        return Opening(f"{model} is the best of the simple methods.", untested, remarks)

    verdict = standings.difference(model, simple, metric).verdict
    gain = _describe_gain(standings, model, simple, metric, verb)
    tiles = [tile for each in metrics for tile in _make_task_tiles(standings, model, each)]
    tiles += _make_question_tiles(standings, model)
    return Opening(advise(model, verdict), gain, remarks, model, tiles)


def _open_without_test(standings: Standings) -> Opening:
    """A log of anonymous baskets has no next item to hold out, and still has carts."""
    model = next(iter(standings.runs))
    tiles = _make_question_tiles(standings, model)
    if tiles:
        return Opening("The next item could not be tested.", "Only these questions are judged.", (), model, tiles)
    return Opening(
        "The test is too small to say what to ship." if standings.deciding_metrics else write_verdict(standings)
    )


def _describe_gain(standings: Standings, model: str, simple: str, metric: str, verb: str) -> str:
    verdict = standings.difference(model, simple, metric).verdict
    other = f"the best simple method, {simple}"
    if metric == standings.ndcg:
        ours, theirs = (_count_hits(standings, name) for name in (model, simple))
        return describe_lists(ours=ours, theirs=theirs, other=other, verdict=verdict, verb=verb)
    ours, theirs = (standings.mean(name, metric) for name in (model, simple))
    if metric != "auc":
        return f"Its probabilities have a log loss of {ours:.3f}, against {theirs:.3f} for {other}."
    pair = "an item that was liked and one that was not"
    if standings.outcome is not None:
        pair = f"a row where {standings.outcome} and one where it is not"
    return f"Given {pair}, it tells which is which {ours:.0%} of the time, against {theirs:.0%} for {other}."


def _name_better_model(standings: Standings, model: str, metric: str) -> list[str]:
    """The tiles have one model's figures, so say where another is clearly ahead of it."""
    best = standings.find_best_model(metric)
    if best in standings.baselines:
        return []
    if model in standings.methods_with(metric) and standings.difference(best, model, metric).verdict != "better":
        return []
    value = f"{label_metric(metric)} {standings.mean(best, metric):.3f}"
    return [f"At {name_task(standings, metric)}, the best model is {best} ({value})."]


def _count_hits(standings: Standings, name: str) -> float:
    k = standings.plan.cutoffs[0]
    return k * standings.mean(name, f"precision@{k}")


def _make_task_tiles(standings: Standings, model: str, metric: str) -> list[Tile]:
    simple = standings.references(metric).get("best_baseline")
    if simple is None or model not in standings.methods_with(metric):
        return []
    verdict = standings.difference(model, simple, metric).verdict

    def make_tile(title: str, shown: str, cases: str, verdict: str | None) -> Tile:
        ours, theirs = standings.mean(model, shown), standings.mean(simple, shown)
        figure, its_figure, unit = describe_figures(shown, ours, theirs)
        against = f"{its_figure} for {simple}"
        gain = format_gain(shown, ours, theirs)
        return Tile(title, gain, f"{figure} {unit}", against, cases, verdict or compare_plainly(ours, theirs))

    if metric == standings.ndcg:
        users = format_count(len(standings.test.listed), "user")
        return [make_tile("Each user's next items", f"precision@{standings.plan.cutoffs[0]}", users, verdict)]
    labels = len(standings.test.labelled)
    if standings.outcome is None:
        return [make_tile("Whether they will like an item", metric, format_count(labels, "reaction"), verdict)]
    rows = format_count(labels, "row")
    return [
        make_tile(f"Ranking rows by whether {standings.outcome}", metric, rows, verdict),
        make_tile("A plain yes or no", "accuracy", rows, None),
    ]


def _make_question_tiles(standings: Standings, model: str) -> list[Tile]:
    tiles = []
    for name, score in standings.runs[model][0].diagnostics.get("questions", {}).items():
        text = describe_question(name, score)
        ours, theirs = score["model"], score["baseline_value"]
        tiles.append(
            Tile(
                title=text.title,
                gain=format_gain(score["metric"], ours, theirs),
                figure=f"{text.figure} {text.unit}",
                against=f"{text.its_figure} for {text.method}",
                cases=text.cases,
                verdict=compare_plainly(ours, theirs),
            )
        )
    return tiles
