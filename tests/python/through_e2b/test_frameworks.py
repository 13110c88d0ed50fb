"""The E2B adapters of LangChain and smolagents."""

import pytest
from e2b import Sandbox
from langchain_e2b import E2BSandbox
from langchain_tests.integration_tests import SandboxIntegrationTests
from scripted_model import ScriptedModel
from smolagents import CodeAgent


class TestLangChainsOwnSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with Sandbox.create() as sandbox:
            yield E2BSandbox(sandbox=sandbox)


def test_a_smolagent_keeps_its_variables_sees_errors_and_answers():
    model = ScriptedModel("total = sum(numbers); print('total', total)", "total / 0", "final_answer({'total': total})")
    with CodeAgent([], model, executor_type="e2b", verbosity_level=-1) as agent:
        assert agent.run("add", additional_args={"numbers": [1, 2, 3]}) == {"total": 6}
    assert "total 6" in model.seen[1] and "ZeroDivisionError" in model.seen[2]
