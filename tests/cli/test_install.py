import os
import subprocess
import sys
import zipfile
from pathlib import Path

from made_up import shop

ROOT = Path(__file__).parents[2]


def test_a_wheel_built_from_the_sdist_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).extractall(site := tmp_path / "site")
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"banditlab"}
    for folder in ("environments", "policies", "estimators", "experiments"):
        shipped = {path.name for path in (site / "banditlab/presets" / folder).iterdir()}
        assert shipped == {path.name for path in (ROOT / folder).glob("*.yaml")}

    shop(100).to_csv(tmp_path / "log.csv", index=False)
    script = "import banditlab.cli.main as cli; cli.main(); print(cli.__file__)"
    command = [sys.executable, "-c", script, "evaluate", "log=log.csv", "target=uniform", "out=run"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert str(site) in printed
    assert (tmp_path / "run/report.html").is_file()
