"""What pytest gets once the package is installed: a `runtime` fixture, and `Waived` as a skip."""

from collections.abc import Generator

import pytest

from ._errors import Waived
from ._runtime import Runtime


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("warpcell")
    group.addoption(
        "--warpcell-device",
        default="auto",
        metavar="DEVICE",
        help="the device of the `runtime` fixture: auto (the default), cuda[:N] or cpu[:PROFILE]",
    )
    group.addoption(
        "--warpcell-sanitize",
        action="store_true",
        help="have the `runtime` fixture look for races and the like, on the CPU device",
    )
    group.addoption("--warpcell-policy", metavar="FILE", help="the `runtime` fixture's policy")


@pytest.fixture(scope="session")
def runtime(pytestconfig: pytest.Config) -> Runtime:
    """A `warpcell.Runtime`, as the options `--warpcell-*` choose it."""
    device, policy, sanitize = (
        pytestconfig.getoption(f"warpcell_{name}") for name in ("device", "policy", "sanitize")
    )
    return Runtime(device, policy, sanitize=sanitize)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    try:
        yield
    except Waived as waived:
        pytest.skip(str(waived))


# A fixture may be the first to call a plugin.
pytest_runtest_setup = pytest_runtest_call
