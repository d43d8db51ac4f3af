"""Train each entrant over several seeds or folds, after an equal search for its rate if asked."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import capsnet
from capsnet_support.data.dataset import Dataset
from capsnet_support.data.loading import Source
from capsnet_support.errors import CapsNetError, DivergedError
from capsnet_support.extras import require
from capsnet_support.messages import say
from capsnet_support.model.backbone_weights import other_weights_sum, read_backbone
from capsnet_support.settings import Settings
from capsnet_support.training.features import FeatureCache
from capsnet_support.training.new_run import new_run
from capsnet_support.training.options import TrainOptions
from capsnet_tools.bench.contenders import Contender
from capsnet_tools.bench.entrants import LINEAR, Entrants, contender_of, labelled, with_usual
from capsnet_tools.bench.folds import Division, Folds
from capsnet_tools.bench.linear import Linear
from capsnet_tools.bench.plan import planned_steps, write_plan
from capsnet_tools.bench.results import Results, Row, write_results
from capsnet_tools.bench.scores import Tested, linear_outcomes, network_outcome
from capsnet_tools.bench.tables import Scores, results_of

DEFAULT_OUTPUT, DEFAULT_SEEDS = "checkpoints/compare", 3
SEARCH_FRACTION = 0.1  # a trial's steps, over a run's
TIMING_FRACTION, LONGEST_TIMING_SECONDS = 0.02, 4.0


def settings_and_data(
    source: Source,
    settings: Settings | str | None,
    changes: dict[str, Any],
    backbone: str | Path | None = None,
) -> tuple[Settings, Dataset]:
    """What `train` would choose. It is chosen once, so that all the networks share it."""
    options = TrainOptions.of(capsnet.SCRIPT, source, settings, "", changes)
    if shared := changes.keys() - options.changes.keys() | {"routing"} & changes.keys():
        raise CapsNetError(f"{min(shared)} is not a setting that the networks can share")
    run, data = new_run(replace(options, fast=True, backbone=backbone), None)
    return replace(run.settings, suit_data=False), data


@dataclass(frozen=True)
class Comparison:
    entrants: list[Contender | Linear]  # a network has the folder of all its runs
    source: Source
    data: Dataset
    seeds: range
    rates: Sequence[float]
    folds: Folds | None = None

    @property
    def networks(self) -> list[Contender]:
        return [entrant for entrant in self.entrants if isinstance(entrant, Contender)]

    def steps(self, entrant: Contender) -> int:
        return entrant.settings.epochs * entrant.settings.steps_per_epoch(len(self.data.train))

    def trials(self, entrant: Contender) -> list[Contender]:
        short = entrant.lasting(math.ceil(SEARCH_FRACTION * self.steps(entrant)), validations=1)
        return [
            replace(
                short,
                folder=entrant.folder / f"rate-{rate}",
                settings=short.settings.with_adam_rate(rate),
            )
            for rate in self.rates
        ]

    def runs(self, entrant: Contender) -> list[Contender]:
        return [
            replace(
                entrant,
                folder=entrant.folder / f"seed-{seed}",
                settings=replace(entrant.settings, seed=seed),
            )
            for seed in self.seeds
        ]

    def time_a_step(self, entrant: Contender) -> float:
        """This also finds a broken entrant before any has trained."""
        roughly = entrant.seconds_per_step(self.data)
        timing = min(TIMING_FRACTION * roughly * self.steps(entrant), LONGEST_TIMING_SECONDS)
        return entrant.seconds_per_step(self.data, timing) if timing > 3 * roughly else roughly

    def search(self, entrant: Contender, division: Division) -> tuple[Contender, Row]:
        """The entrant at the rate whose trial validates best, and each trial's error."""
        row: Row = {"Network": entrant.kind} | ({"Fold": division.fold} if division.fold else {})
        outcomes = []
        for rate, trial in zip(self.rates, self.trials(entrant), strict=True):
            say(f"\n{entrant.kind}: a trial at the rate {rate:g}")
            try:
                last = trial.fit(division.source).history[-1]
            except DivergedError:
                row[f"{rate:g}"] = "diverged"
                continue
            row[f"{rate:g}"] = 100 * (1 - last["val_accuracy"])
            outcomes.append((row[f"{rate:g}"], last["val_loss"], rate))
        if not outcomes:
            raise CapsNetError(f"{entrant.kind} diverged at every rate; try lower --rates")
        rate = min(outcomes)[-1]
        chosen = replace(entrant, settings=entrant.settings.with_adam_rate(rate))
        return chosen, row | {"Chosen": f"{rate:g}"}

    def divisions(self) -> Iterable[Division]:
        return self.folds or [Division(self.source, self.data)]

    def trained(self, division: Division) -> tuple[dict[str, list[Contender]], list[Row]]:
        """Train what is left, a whole seed at a time. Returns the runs, and the search's table."""
        networks = [in_fold(network, division.fold) for network in self.networks]
        searched = [self.search(network, division) for network in networks] if self.rates else []
        runs = {each.kind: self.runs(each) for each in [pick for pick, _ in searched] or networks}
        for of_one_seed in zip(*runs.values(), strict=True):
            for network in of_one_seed:
                fold = f", fold {division.fold}" if division.fold else ""
                say(f"\n{network.kind}{fold}, seed {network.settings.seed}")
                try:
                    network.fit(division.source)
                except DivergedError as error:
                    raise CapsNetError(
                        f"{network.kind} diverged at the rate {network.settings.learning_rate:g}; "
                        "leave it out, or start again with lower --rates and another --output"
                    ) from error
        return runs, [row for _, row in searched]

    def announce(self, step_seconds: dict[str, float]) -> None:
        folds = range(1, self.folds.count + 1) if self.folds else [None]
        networks = [in_fold(network, fold) for network in self.networks for fold in folds]
        seconds = sum(
            run.seconds_left(self.data, step_seconds[network.kind])
            for network in networks
            for run in self.trials(network) + self.runs(network)
        )
        say(
            f"{len(self.entrants)} networks with {len(folds) * len(self.seeds)} runs each, "
            f"whose steps take about {math.ceil(seconds / 60)} min in all. "
            "Stop at any time, and give the same command to resume"
        )

    def results(self, on_start: Callable[[], object] = lambda: None) -> Results:
        step_seconds = {network.kind: self.time_a_step(network) for network in self.networks}
        on_start()
        self.announce(step_seconds)
        tests, searches = list[Tested](), list[Row]()
        scores = {entrant.kind: Scores(tests, []) for entrant in self.entrants}
        for division in self.divisions():
            runs, rows = self.trained(division)
            searches += rows
            tests.append(Tested.of(division))
            for entrant in self.entrants:
                if isinstance(entrant, Linear):
                    by_seed = linear_outcomes(entrant, division.data, self.seeds)
                else:
                    by_seed = [
                        network_outcome(run, division.data.test) for run in runs[entrant.kind]
                    ]
                scores[entrant.kind].outcomes.append(by_seed)
        results = results_of(scores, self.data.class_names, step_seconds)
        if searches:
            results.tables["Validation error, %, of the short trials, by Adam's rate"] = searches
        return results


def in_fold(network: Contender, fold: int | None) -> Contender:
    return replace(network, folder=network.folder / f"fold-{fold}") if fold else network


def comparison_of(
    entrants: Entrants,
    source: Source,
    data: Dataset,
    settings: Settings,
    folder: Path,
    seeds: int,
    rates: Sequence[float],
    folds: int | None = None,
    backbone: str | Path | None = None,
) -> Comparison:
    contenders: list[Contender | Linear] = []
    cache, has_backbone = FeatureCache(), settings.stem == "pretrained"
    weights = read_backbone(backbone, data.image_shape) if has_backbone else {}  # fail early
    for label, entrant in labelled(entrants).items():
        if entrant != LINEAR:
            network = contender_of(label, entrant, settings, folder / label)
            contenders.append(replace(network, backbone=backbone, feature_cache=cache))
        elif has_backbone:
            contenders.append(Linear(label, weights, cache))
        else:
            raise CapsNetError("linear reads the backbone's features, and needs --stem pretrained")
    if len(contenders) < 2 or seeds < (1 if folds else 2) or (folds is not None and folds < 2):
        raise CapsNetError("a comparison needs two networks or more, and two --seeds or --folds")
    if not (folds or len(data.test)):
        raise CapsNetError(f"a comparison needs test images, or --folds; {data.source} has none")
    if not all(0 < rate < math.inf for rate in rates):
        raise CapsNetError("each of --rates must be over 0")
    all_seeds = range(settings.seed, settings.seed + seeds)
    all_folds = Folds.of(data, folds, settings.seed) if folds else None
    return Comparison(contenders, source, data, all_seeds, sorted(set(rates)), all_folds)


def compare(
    entrants: Entrants = (),
    data: Source = "mnist",
    settings: Settings | str | None = None,
    *,
    seeds: int | None = None,
    folds: int | None = None,
    rates: Sequence[float] = (),
    backbone: str | Path | None = None,
    output: str | Path = DEFAULT_OUTPUT,
    **changes: Any,
) -> list[Row]:
    """Train or resume the entrants, write the results in `output`, and return the main table.

    `data`, `settings`, `backbone` and the `changes` to single settings are as for `capsnet.fit`.
    """
    require("report")
    folder = Path(output).expanduser()
    shared, dataset = settings_and_data(data, settings, changes, backbone)
    seeds = (1 if folds else DEFAULT_SEEDS) if seeds is None else seeds
    comparison = comparison_of(
        with_usual(entrants, shared), data, dataset, shared, folder, seeds, rates, folds, backbone
    )
    request: dict[str, Any] = {"experiment": "compare", "data": dataset.fingerprint()}
    request |= asdict(shared) | {"rates": comparison.rates, "folds": folds}
    request["backbone"] = other_weights_sum(backbone)
    planned_steps(folder, request)
    plan = {
        "request": request,
        "steps": {each.kind: comparison.steps(each) for each in comparison.networks},
    }
    results = comparison.results(on_start=lambda: write_plan(folder, plan))
    write_results(results, plan, folder)
    return next(iter(results.tables.values()))
