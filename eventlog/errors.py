"""The base of every error that is the input's or the cluster's fault rather than ours."""


class FleetlogError(Exception):
    """What went wrong, and what the person can do next. The command line prints both and exits 2."""

    def __init__(self, cause: str, next_step: str) -> None:
        super().__init__(f"{cause}\n{next_step}")
        self.cause = cause
        self.next_step = next_step
