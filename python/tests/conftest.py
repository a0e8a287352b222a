import json
import subprocess
from pathlib import Path

import pytest

import local_spark


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    settings = {
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.shuffle.partitions": "2",
        # The jobs are so small that compiling the JVM's hot paths twice only slows them.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with local_spark.start(settings) as session:
        yield session


@pytest.fixture(scope="session")
def binary():
    """With the examples, Cargo builds the command as the Rust tests have it, so only once."""
    build = ["cargo", "build", "--locked", "--all-features", "--bins", "--example=bulk_load"]
    output = subprocess.check_output(
        [*build, "--message-format=json"], cwd=Path(__file__).parents[2]
    )
    programs = filter(None, (json.loads(line).get("executable") for line in output.splitlines()))
    return next(path for path in programs if Path(path).stem == "bloomline")
