import pytest

from tests.backend.conftest import Compiled
from tracelab.backend.abi import thresholds


class Optimised(Compiled):
    def after(self, name):
        """The listings after a pass, of the kernels that it changed."""
        return "\n".join(
            dict(record.passes).get(name, "") for record in self.records.values()
        ).strip()


@pytest.fixture(scope="session")
def native():
    return Optimised


@pytest.fixture
def lowered():
    with thresholds.changed(**thresholds.LOWERED):
        yield
