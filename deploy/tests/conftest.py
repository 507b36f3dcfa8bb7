import secrets

import pytest
import stand_ins
from project import Project
from support import BINARY, docker


@pytest.fixture(scope="session")
def images():
    """Compose's variables for the real Dockerfile, built on stand-ins with the host's binary."""
    assert BINARY.exists(), "run `cargo build --release` first"
    version = secrets.token_hex(4)
    names = ["UNDERSTUDY", "BASE", "BINARY", "PROMETHEUS"]
    tags = {f"{name}_IMAGE": f"understudy-test/{name.lower()}:{version}" for name in names}
    try:
        stand_ins.debian(tags["BASE_IMAGE"])
        stand_ins.binary(tags["BINARY_IMAGE"])
        stand_ins.prometheus(tags["PROMETHEUS_IMAGE"])
        # As on a user's first start, `up` finds no image and builds it.
        with Project(**tags) as project:
            project.compose("up", "token")
        yield tags
    finally:
        docker("rmi", *tags.values(), check=False)
