"""`fleetlog report`"""

from pathlib import Path

import click

from fleetlog.cli.options.cluster import cluster_options
from fleetlog.cli.options.files import FileCommand, protect_from_writing
from fleetlog.cli.report.page import as_html, as_markdown, report_of
from fleetlog.cli.text import tell
from fleetlog.cli.timeline.view import View, view_options, viewed
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.streams import new_file

_FORMS = {".html": as_html, ".htm": as_html, ".md": as_markdown}


@click.command(cls=FileCommand)
@click.argument("out", type=click.Path(readable=False, path_type=Path))
@view_options
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@cluster_options
def report(file: str, out: Path, view: View, force: bool, cluster: ClusterChoice) -> None:
    """Write an incident report: one self-contained page if OUT ends in .html, or Markdown for .md.

    NAME narrows it to a fleet, a StatefulSet or a member.
    """
    render = _FORMS.get(out.suffix.lower())
    if render is None:
        raise FleetlogError(
            f"Cannot tell what form to give {out}.",
            "End its name in .html or .md. The order is `fleetlog report FILE OUT`.",
        )
    protect_from_writing(str(out.absolute()), file)
    with new_file(out, force) as page, viewed(file, cluster, view, to_share=True) as (source, view):
        page.write(render(report_of(source, view)).encode())
    tell(f"Wrote {out}. It shows names and messages from the cluster; read it before you share it.")
