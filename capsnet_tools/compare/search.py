"""An equal search for each network's learning rate, on the validation images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from capsnet_support.data.loading import Source
from capsnet_support.messages import CapsNetError, DivergedError, say
from capsnet_tools.compare.baseline import with_adam_rate
from capsnet_tools.compare.contenders import Contender
from capsnet_tools.compare.results import Results, Row

TRIAL_FRACTION = 0.1  # a trial's steps, over a run's
MOST_FURTHER_RATES = 4
TITLE = "Validation error, %, of the short trials, by Adam's rate"
DIVERGED = (math.inf, math.inf)


def trial_of(network: Contender, rate: float, steps: int) -> Contender:
    short = network.lasting(math.ceil(TRIAL_FRACTION * steps), validations=1)
    settings = with_adam_rate(short.settings, rate)
    return replace(short, folder=network.folder / f"rate-{rate}", settings=settings)


@dataclass(frozen=True)
class Search:
    """One network's trials."""

    kind: str
    fold: int | None
    found: dict[float, tuple[float, float]]  # the validation error and loss, by rate

    @property
    def best(self) -> float:
        return min(sorted(self.found), key=lambda rate: self.found[rate])

    def next_rate(self) -> float | None:
        """One step further, if the best rate is at an end of those that were tried."""
        rates = sorted(self.found)
        for ordered in (rates, rates[::-1]):
            if len(ordered) > 1 and self.best == ordered[0]:
                return float(f"{ordered[0] ** 2 / ordered[1]:.6g}")
        return None

    def try_rate(self, network: Contender, rate: float, steps: int, source: Source) -> None:
        say(f"\n{self.kind}: a trial at the rate {rate:g}")
        try:
            last = trial_of(network, rate, steps).fit(source).history[-1]
            self.found[rate] = 100 * (1 - last["val_accuracy"]), last["val_loss"]
        except DivergedError:
            self.found[rate] = DIVERGED

    def run(
        self, network: Contender, rates: Sequence[float], widen: bool, steps: int, source: Source
    ) -> Contender:
        """Return the network at the rate whose trial validates best."""
        for rate in rates:
            self.try_rate(network, rate, steps, source)
        for _ in range(MOST_FURTHER_RATES if widen else 0):
            if further := self.next_rate():
                self.try_rate(network, further, steps, source)
        if self.found[self.best] == DIVERGED:
            raise CapsNetError(f"{self.kind} diverged at every rate; try lower --rates")
        return replace(network, settings=with_adam_rate(network.settings, self.best))

    def row(self, rates: Sequence[float]) -> Row:
        row: Row = {"Network": self.kind} | ({"Fold": self.fold} if self.fold else {})
        for rate in rates:
            error, _ = self.found.get(rate, (None, None))
            row[f"{rate:g}"] = "diverged" if error == math.inf else error
        return row | {"Chosen": f"{self.best:g}"}


def results_of_searches(searches: list[Search]) -> Results:
    rates = sorted({rate for search in searches for rate in search.found})
    results = Results({TITLE: [search.row(rates) for search in searches]} if searches else {}, {})
    if at_an_end := dict.fromkeys(search.kind for search in searches if search.next_rate()):
        results.verdicts.append(
            f"The chosen rate is at an end of the search for {', '.join(at_an_end)}, "
            "so a rate beyond it may do better."
        )
    return results
