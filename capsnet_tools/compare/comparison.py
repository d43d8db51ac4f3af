"""Train each entrant over several seeds or folds, after an equal search for its rate if asked."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from capsnet_support.messages import CapsNetError, DivergedError, say
from capsnet_tools.compare.contenders import Contender
from capsnet_tools.compare.folds import Division, Folds
from capsnet_tools.compare.linear import Linear
from capsnet_tools.compare.plan import write_plan
from capsnet_tools.compare.results import Results
from capsnet_tools.compare.scores import Scores, Tested, linear_outcomes, network_outcome
from capsnet_tools.compare.search import Search, results_of_searches, trial_of
from capsnet_tools.compare.tables import results_of
from capsnet_tools.compare.task import Task

TIMING_FRACTION, LONGEST_TIMING_SECONDS = 0.02, 4.0


def in_fold(network: Contender, fold: int | None) -> Contender:
    return replace(network, folder=network.folder / f"fold-{fold}") if fold else network


@dataclass(frozen=True)
class Comparison:
    entrants: list[Contender | Linear]  # a network has the folder of all its runs
    task: Task
    whole: Division  # the data with its own splits
    folds: Folds | None
    seeds: range
    rates: Sequence[float]
    widen: bool
    folder: Path
    request: dict[str, Any]  # all that a resumed comparison must share with its beginning

    def __post_init__(self) -> None:
        stored = [each for each in self.entrants if isinstance(each, Contender) and each.is_stored]
        if stored and (self.folds or len(self.seeds) > 1):
            raise CapsNetError(f"{stored[0].kind} is one run, so it needs --seeds 1 and no --folds")

    @property
    def networks(self) -> list[Contender]:
        """Those that are trained here."""
        return [
            each for each in self.entrants if isinstance(each, Contender) and not each.is_stored
        ]

    @property
    def plan(self) -> dict[str, Any]:
        steps = {network.kind: self.steps(network) for network in self.networks}
        return {"request": self.request, "steps": steps}

    def lasting(self, steps: int, validations: int) -> "Comparison":
        shorter = {each.kind: each.lasting(steps, validations) for each in self.networks}
        return replace(self, entrants=[shorter.get(each.kind, each) for each in self.entrants])

    def steps(self, network: Contender) -> int:
        settings = network.settings
        return settings.epochs * settings.steps_per_epoch(len(self.whole.data.train))

    def trials(self, network: Contender) -> list[Contender]:
        return [trial_of(network, rate, self.steps(network)) for rate in self.rates]

    def runs(self, network: Contender) -> list[Contender]:
        return [
            replace(
                network,
                folder=network.folder / f"seed-{seed}",
                settings=replace(network.settings, seed=seed),
            )
            for seed in self.seeds
        ]

    def time_a_step(self, network: Contender) -> float:
        """This also finds a broken entrant before any has trained."""
        data = self.whole.data
        roughly = network.seconds_per_step(data)
        timing = min(TIMING_FRACTION * roughly * self.steps(network), LONGEST_TIMING_SECONDS)
        return network.seconds_per_step(data, timing) if timing > 3 * roughly else roughly

    def divisions(self) -> Iterable[Division]:
        return self.folds or [self.whole]

    def trained(self, division: Division) -> tuple[dict[str, list[Contender]], list[Search]]:
        """Train what is left, a whole seed at a time. Returns the runs, and the searches."""
        runs, searches = {}, []
        for each in self.networks:
            network = in_fold(each, division.fold)
            if self.rates:
                searches.append(search := Search(network.kind, division.fold, {}))
                network = search.run(
                    network, self.rates, self.widen, self.steps(network), division.source
                )
            runs[network.kind] = self.runs(network)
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
        return runs, searches

    def announce(self, step_seconds: dict[str, float]) -> None:
        folds = range(1, self.folds.count + 1) if self.folds else [None]
        networks = [in_fold(network, fold) for network in self.networks for fold in folds]
        seconds = sum(
            run.seconds_left(self.whole.data, step_seconds[network.kind])
            for network in networks
            for run in self.trials(network) + self.runs(network)
        )
        runs = len(folds) * len(self.seeds)
        say(
            f"{len(self.entrants)} networks with {runs} run{'s' * (runs > 1)} each, "
            f"whose steps take about {math.ceil(seconds / 60)} min in all. "
            "Stop at any time, and give the same command to resume"
        )

    def results(self) -> Results:
        """What the validation images said comes first."""
        import matplotlib.style

        from capsnet_tools.figures import STYLE

        step_seconds = {network.kind: self.time_a_step(network) for network in self.networks}
        write_plan(self.folder, self.plan)
        self.announce(step_seconds)
        tests, searches = list[Tested](), list[Search]()
        scores = {entrant.kind: Scores(tests, []) for entrant in self.entrants}
        for division in self.divisions():
            runs, searched = self.trained(division)
            searches += searched
            test = self.task.tested(division.data.test, division.is_seen)
            tests.append(replace(test.without_pixels(), fold=division.fold))
            for entrant in self.entrants:
                if isinstance(entrant, Linear):
                    by_seed = linear_outcomes(entrant, division.data, self.seeds)
                else:
                    runs.setdefault(entrant.kind, [entrant])  # a stored run
                    by_seed = [network_outcome(run, test) for run in runs[entrant.kind]]
                scores[entrant.kind].outcomes.append(by_seed)
        results, data = results_of_searches(searches), self.whole.data
        with matplotlib.style.context(STYLE):
            results.add(results_of(scores, data.class_names, step_seconds, self.task.unit))
            results.add(self.task.results(runs, scores, data.test))
        return results
