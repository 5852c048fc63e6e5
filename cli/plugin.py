"""`kubectl-fleetlog`, which kubectl runs for `kubectl fleetlog`."""

from fleetlog.cli.main import main


def plugin() -> None:
    main(prog_name="kubectl fleetlog")
