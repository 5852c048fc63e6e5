class LabError(Exception):
    """The lab could not do what it was asked."""


class LabUnavailableError(LabError):
    """The control plane cannot run on this machine: another OS, or no download."""
