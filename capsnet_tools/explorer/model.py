"""A checkpoint's graph in a Session, cut into the stages that the page runs."""

import hashlib
from pathlib import Path

import capsnet
from capsnet_support.arrays import Array
from capsnet_support.attaching.parts import DEFAULT_PARTS, Parts
from capsnet_support.checkpoint.read import checkpoint_step, find_checkpoint, reading
from capsnet_support.run import Run
from capsnet_support.scoring.network import Trained
from capsnet_tools.explorer.stages import fixed_tensors, stages_of


def version_of(run: Run, prefix: Path) -> str:
    """It changes with the network or its weights, of which the index holds checksums."""
    with reading(prefix):
        index = Path(f"{prefix}.index").read_bytes()
    network = repr((run.settings, run.sizes, run.class_names, run.data, prefix.name))
    return hashlib.sha256(index + network.encode()).hexdigest()[:16]


class Explored:
    def __init__(self, checkpoint: str | Path, parts: Parts = DEFAULT_PARTS) -> None:
        self.checkpoint, self.name = checkpoint, Path(checkpoint).resolve().name
        self.version = self.version_on_disk()  # first, so that a save meanwhile is seen later
        trained = Trained.read(capsnet.SCRIPT, checkpoint, parts)
        self.step = checkpoint_step(trained.prefix.name)
        self.network = trained.open(batch_size=1, can_train=False)
        self.stages = stages_of(self.network)
        # W_init is drawn once here, and its first draw is the run's own.
        self.weights: dict[str, Array] = self.network.session.run(fixed_tensors(self.network))
        self.last_runs: dict[str, tuple[list[bytes], dict[str, Array]]] = {}

    def version_on_disk(self) -> str:
        return version_of(*find_checkpoint(self.checkpoint))

    def run(self, stage: str, inputs: dict[str, Array]) -> dict[str, Array]:
        """The page asks for a few outputs at a time, so each stage's last run is kept."""
        given = [each.tobytes() for each in inputs.values()]
        if stage not in self.last_runs or self.last_runs[stage][0] != given:
            self.last_runs[stage] = given, self.stages[stage].run(self.network.session, inputs)
        return self.last_runs[stage][1]
