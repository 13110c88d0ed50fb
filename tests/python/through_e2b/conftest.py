"""Points E2B's SDK at a service on loopback, and never at E2B's cloud."""

import pytest

from .support import point_at

# It needs the older tools, and `scripts/test` names it for them.
collect_ignore = ["test_openai_agents.py"]


@pytest.fixture(scope="module", autouse=True)
def shared(shared_service):
    with pytest.MonkeyPatch.context() as patch:
        shared_service.apply("{kind: Agent, name: coder}")
        point_at(shared_service, shared_service.token("--agent", "coder"), patch)
        yield shared_service


@pytest.fixture
def own(service, monkeypatch):
    """A service that the test may change."""
    service.apply("{kind: Agent, name: coder}")
    point_at(service, service.token("--agent", "coder"), monkeypatch)
    return service
