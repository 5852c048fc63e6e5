from fleetlog.cli.main import main

main(prog_name="fleetlog")
