"""The exceptions that a command turns into one line, or into an exit status."""


class CapsNetError(Exception):
    """A fault in the user's input, told in one line."""


class DamagedError(CapsNetError):
    """A checkpoint's file is missing or cannot be read."""


class DivergedError(CapsNetError):
    """The loss or the weights of a run are no longer finite."""


class Interrupted(KeyboardInterrupt):
    """A request to stop, held back until the run is saved. Its argument is the signal."""
