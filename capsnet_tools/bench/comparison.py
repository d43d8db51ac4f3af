"""Train each entrant over several seeds, after an equal search for its rate if one is asked for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import capsnet
from capsnet_support.data.dataset import Dataset
from capsnet_support.data.loading import Source
from capsnet_support.errors import CapsNetError, DivergedError
from capsnet_support.extras import require
from capsnet_support.messages import say
from capsnet_support.settings import Settings
from capsnet_support.training.new_run import new_run
from capsnet_support.training.options import TrainOptions
from capsnet_tools.bench.contenders import Contender
from capsnet_tools.bench.entrants import Entrants, contender_of, labelled
from capsnet_tools.bench.plan import planned_steps, write_plan
from capsnet_tools.bench.results import Results, Row, write_results
from capsnet_tools.bench.scores import results_of, score

DEFAULT_OUTPUT, DEFAULT_SEEDS = "checkpoints/compare", 3
SEARCH_FRACTION = 0.1  # a trial's steps, over a run's
TIMING_FRACTION, LONGEST_TIMING_SECONDS = 0.02, 4.0


def settings_and_data(
    source: Source, settings: Settings | str | None, changes: dict[str, Any]
) -> tuple[Settings, Dataset]:
    """What `train` would choose. It is chosen once, so that all the networks share it."""
    options = TrainOptions.of(capsnet.SCRIPT, source, settings, "", changes)
    if shared := changes.keys() - options.changes.keys() | {"routing"} & changes.keys():
        raise CapsNetError(f"{min(shared)} is not a setting that the networks can share")
    run, data = new_run(replace(options, fast=True), None)
    if not len(data.test):
        raise CapsNetError(f"a comparison needs training and test images; {data.source} lacks one")
    return replace(run.settings, suit_data=False), data


@dataclass(frozen=True)
class Comparison:
    entrants: list[Contender]  # each with the first seed, and the folder of all its runs
    source: Source
    data: Dataset
    seeds: int
    rates: Sequence[float]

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
        first = entrant.settings.seed
        return [
            replace(
                entrant,
                folder=entrant.folder / f"seed-{seed}",
                settings=replace(entrant.settings, seed=seed),
            )
            for seed in range(first, first + self.seeds)
        ]

    def time_a_step(self, entrant: Contender) -> float:
        """This also finds a broken entrant before any has trained."""
        roughly = entrant.seconds_per_step(self.data)
        timing = min(TIMING_FRACTION * roughly * self.steps(entrant), LONGEST_TIMING_SECONDS)
        return entrant.seconds_per_step(self.data, timing) if timing > 3 * roughly else roughly

    def search(self, entrant: Contender) -> tuple[Contender, Row]:
        """The entrant at the rate whose trial validates best, and each trial's error."""
        row: Row = {"Network": entrant.kind}
        outcomes = []
        for rate, trial in zip(self.rates, self.trials(entrant), strict=True):
            say(f"\n{entrant.kind}: a trial at the rate {rate:g}")
            try:
                last = trial.fit(self.source).history[-1]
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

    def results(self, on_start: Callable[[], object] = lambda: None) -> Results:
        """Train what is left, a whole seed at a time, and then score every network."""
        step_seconds = {entrant.kind: self.time_a_step(entrant) for entrant in self.entrants}
        on_start()
        seconds = sum(
            network.seconds_left(self.data, step_seconds[entrant.kind])
            for entrant in self.entrants
            for network in self.trials(entrant) + self.runs(entrant)
        )
        say(
            f"{len(self.entrants)} networks with {self.seeds} seeds each, in about "
            f"{math.ceil(seconds / 60)} min. Stop at any time, and give the same command to resume"
        )
        searched = [self.search(entrant) for entrant in self.entrants] if self.rates else []
        entrants = [chosen for chosen, _ in searched] or self.entrants
        runs = {entrant.kind: self.runs(entrant) for entrant in entrants}
        for of_one_seed in zip(*runs.values(), strict=True):
            for network in of_one_seed:
                say(f"\n{network.kind}, seed {network.settings.seed}")
                try:
                    network.fit(self.source)
                except DivergedError as error:
                    raise CapsNetError(
                        f"{network.kind} diverged at the rate {network.settings.learning_rate:g}; "
                        "leave it out, or start again with lower --rates and another --output"
                    ) from error
        results = results_of(
            {label: score(runs[label], self.data.test, step_seconds[label]) for label in runs}
        )
        if searched:
            title = "Validation error, %, of the short trials, by Adam's rate"
            results.tables[title] = [row for _, row in searched]
        return results


def comparison_of(
    entrants: Entrants,
    source: Source,
    data: Dataset,
    settings: Settings,
    folder: Path,
    seeds: int,
    rates: Sequence[float],
) -> Comparison:
    contenders = [
        contender_of(label, entrant, settings, folder / label)
        for label, entrant in labelled(entrants).items()
    ]
    if len(contenders) < 2 or seeds < 2:
        raise CapsNetError("a comparison needs two networks or more, and two seeds or more")
    if not all(0 < rate < math.inf for rate in rates):
        raise CapsNetError("each of --rates must be over 0")
    return Comparison(contenders, source, data, seeds, sorted(set(rates)))


def compare(
    entrants: Entrants,
    data: Source = "mnist",
    settings: Settings | str | None = None,
    *,
    seeds: int = DEFAULT_SEEDS,
    rates: Sequence[float] = (),
    output: str | Path = DEFAULT_OUTPUT,
    **changes: Any,
) -> list[Row]:
    """Train or resume the entrants, write the results in `output`, and return the main table.

    `data`, `settings` and the `changes` to single settings are as for `capsnet.fit`.
    """
    require("report")
    folder = Path(output).expanduser()
    shared, dataset = settings_and_data(data, settings, changes)
    comparison = comparison_of(entrants, data, dataset, shared, folder, seeds, rates)
    request: dict[str, Any] = {"experiment": "compare", "data": dataset.fingerprint()}
    request |= asdict(shared) | {"rates": comparison.rates}
    planned_steps(folder, request)
    plan = {"request": request, "steps": {"first": comparison.steps(comparison.entrants[0])}}
    results = comparison.results(on_start=lambda: write_plan(folder, plan))
    write_results(results, plan, folder)
    return next(iter(results.tables.values()))
