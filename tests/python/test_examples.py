"""The example agents, run as their own first lines say."""

import subprocess
import sys
import zipfile

from conftest import REPOSITORY

EXAMPLES = REPOSITORY / "clients/python/examples"


def test_the_example_agents_do_their_tasks(service):
    def run(example, agent):
        variables = {**service.variables, "HOTBED_TOKEN": service.token("--agent", agent)}
        return subprocess.check_output(
            [sys.executable, EXAMPLES / example], env=variables, cwd=service.folder, text=True
        )

    service.ask("apply", REPOSITORY / "snippets/sales.yaml", EXAMPLES / "agents.yaml")

    printed = run("programmer_agent.py", "programmer")
    assert 'The totals are {"east":385.75,"north":750.5,"south":630.0,"west":300.0}.' in printed
    runs = [(run["environment"], run["status"]) for run in service.ask("runs", "list")]
    assert runs == [("sales", "succeeded"), ("sales", "failed")]
    assert "north,750.5" in (service.folder / "out/totals.csv").read_text()
    assert service.ask("session", "list") == []

    assert "The north sold most in seedlings: 420.5 euros." in run("operator_agent.py", "sales-operator")
    assert "xl/worksheets/sheet4.xml" in zipfile.ZipFile(service.folder / "out/sales.xlsx").namelist()
