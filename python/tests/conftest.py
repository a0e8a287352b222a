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
