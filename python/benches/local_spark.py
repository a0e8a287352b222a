"""A real Spark cluster on loopback, for the tests and the benchmark."""

import os
import sys
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

LOOPBACK = "127.0.0.1"


def start(settings: dict[str, str], executor_mebibytes: int = 1024) -> SparkSession:
    """Two executor processes of one core each."""
    os.environ.update(
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        PYSPARK_PYTHON=sys.executable,
        SPARK_LOCAL_IP=LOOPBACK,
        SPARK_LOCAL_HOSTNAME=LOOPBACK,
    )
    basics = {
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.executor.memory": f"{executor_mebibytes}m",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
    }
    builder = SparkSession.builder.master(f"local-cluster[2,1,{executor_mebibytes}]")
    return builder.config(map={**basics, **settings}).getOrCreate()
