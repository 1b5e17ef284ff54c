"""Make the README's picture: the first screen of a report, as headless Chromium shows it.

hct-job run --local --demo --run-id demo && python bench/screenshot.py runs/demo/report.html
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import click

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
)
MAX_BYTES = 250_000


def chromium_command(profile: Path) -> list[str]:
    """Chromium does not start as root with its sandbox on."""
    return ["chromium", *FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={profile}"]


@click.command(help=__doc__)
@click.argument("report", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--output", type=click.Path(path_type=Path), default=Path(__file__).parents[1] / "docs" / "report.png")
def main(report: Path, output: Path) -> None:
    if shutil.which("chromium") is None:
        raise click.ClickException("chromium is not on PATH.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        shot = Path(folder, "report.png")
        arguments = ["--window-size=1120,740", f"--screenshot={shot}", report.resolve().as_uri()]
        subprocess.run([*chromium_command(Path(folder, "profile")), *arguments], capture_output=True, check=True)
        picture = shot.read_bytes()
    if len(picture) > MAX_BYTES:
        raise click.ClickException(f"The picture has {len(picture):,} bytes; the most is {MAX_BYTES:,}.")
    output.write_bytes(picture)
    click.echo(f"{output}: {len(picture):,} bytes")


if __name__ == "__main__":
    main()
