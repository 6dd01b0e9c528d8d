from pathlib import Path

import httpx
import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox

from tests.support.clients import run_node
from tests.support.e2b import PATIENT, e2b_variables_for, pointed_at

pytestmark = pytest.mark.timeout(1800)  # The first test may build the preset.


@pytest.fixture(scope="module")
def variables(cluster):
    with pointed_at(e2b_variables_for(cluster)) as variables:
        yield variables


@pytest.fixture(scope="module")
def sandbox(variables):
    with Sandbox.create(timeout=3600, envs={"GREETING": "hello"}, **PATIENT) as made:
        yield made


def test_the_python_client_gets_logs_values_tables_charts_and_errors(sandbox):
    heard = []
    source = """
        import os, pandas as pd, matplotlib.pyplot as plt
        print(os.getcwd())
        display(pd.DataFrame({"a": [1, 2]}))
        plt.plot([1, 2], [3, 4]); plt.show()
        os.environ["GREETING"] + os.environ["MARK"]
    """
    execution = sandbox.run_code(source, envs={"MARK": "!"}, on_stdout=heard.append)
    table, figure, _ = execution.results
    assert (execution.text, execution.execution_count) == ("hello!", 1)
    assert [message.line for message in heard] == ["/home/user\n"]
    assert (table.data, table.formats()) == ({"a": [1, 2]}, ["text", "html", "data"])
    assert (figure.chart.elements[0].points, figure.png[:5]) == ([(1, 3), (2, 4)], "iVBOR")
    error = sandbox.run_code("1 / 0").error
    assert (error.name, "1 / 0" in error.traceback) == ("ZeroDivisionError", True)


def test_the_clients_timeout_interrupts_the_cell_and_keeps_the_context(sandbox):
    sandbox.run_code("import time; kept = 1")
    with pytest.raises(TimeoutException):
        sandbox.run_code("time.sleep(3000)", timeout=2)
    assert sandbox.run_code("kept").text == "1"


def test_contexts_are_made_restarted_and_removed(sandbox):
    context = sandbox.create_code_context(language="js", cwd="/tmp", **PATIENT)
    assert sandbox.list_code_contexts()[-1] == context
    assert sandbox.run_code("var own = process.cwd(); own", context=context).text == "/tmp"
    sandbox.restart_code_context(context)
    assert sandbox.run_code("own", context=context).error.name == "ReferenceError"
    sandbox.remove_code_context(context)
    with pytest.raises(NotFoundException, match=context.id):
        sandbox.run_code("1", context=context)
    with pytest.raises(SandboxException, match="does not support the language 'r'"):
        sandbox.run_code("1", language="r")


def test_the_traffic_token_runs_no_code(cluster, sandbox):
    headers = {
        "E2b-Sandbox-Id": sandbox.sandbox_id,
        "E2b-Sandbox-Port": "49999",
        "E2b-Traffic-Access-Token": sandbox.traffic_access_token,
    }
    assert httpx.post(f"{cluster.url}/execute", json={"code": "1"}, headers=headers, timeout=600).status_code == 401


def test_the_javascript_client_works(variables, sandbox):
    program = Path(__file__).with_name("javascript") / "program.mjs"
    assert run_node(program, variables | {"SANDBOX": sandbox.sandbox_id}) == "done\n"
