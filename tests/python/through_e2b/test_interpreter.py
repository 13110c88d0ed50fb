import base64

import pytest
from e2b import TimeoutException
from e2b_code_interpreter import Sandbox


@pytest.fixture
def sandbox():
    with Sandbox.create() as sandbox:
        yield sandbox


def test_cells_share_variables_with_each_other_and_files_with_commands(sandbox):
    first = sandbox.run_code("x = 41; print('said'); open('note', 'w').write('written')")
    assert (first.logs.stdout, first.text, first.execution_count) == (["said\n"], "7", 1)
    assert sandbox.run_code("x + 1").text == "42"
    assert sandbox.run_code("cat note", language="bash").logs.stdout == ["written"]
    error = sandbox.run_code("def f():\n    return x / 0\nf()").error
    assert (error.name, "return x / 0" in error.traceback) == ("ZeroDivisionError", True)


def test_results_have_html_data_pictures_and_charts(sandbox):
    (frame,) = sandbox.run_code("import pandas as pd\nrows = pd.DataFrame({'a': [1, 2]})\nrows").results
    assert frame.data == {"a": [1, 2]} and "<table" in frame.html
    (figure,) = sandbox.run_code("import matplotlib.pyplot as plt\nplt.bar(['x', 'y'], [3, 4])\nplt.show()").results
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    assert [(bar.label, bar.value) for bar in figure.chart.elements] == [("x", 3), ("y", 4)]


def test_contexts_have_their_own_variables_and_run_side_by_side(sandbox):
    other = sandbox.create_code_context(cwd="/workspace")
    sandbox.run_code("x = 1")
    assert sandbox.run_code("x", context=other).error.name == "NameError"
    sandbox.run_code("y = 2; open('here', 'w').close()", context=other)
    assert sandbox.files.exists("/workspace/here")
    sandbox.restart_code_context(other)
    assert sandbox.run_code("y", context=other).error.name == "NameError"
    assert sandbox.run_code("x").text == "1"


def test_a_client_that_leaves_interrupts_its_cell_and_the_variables_stay(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.run_code("x = 1\nwhile True: pass", timeout=1)
    assert sandbox.run_code("x").text == "1"


def test_a_cell_that_kills_its_interpreter_says_so_and_the_files_stay(sandbox):
    assert sandbox.run_code("import os; open('note', 'w').close(); os._exit(3)").error
    assert sandbox.run_code("import os; os.path.exists('note')").text == "True"


def test_a_pause_and_a_fork_keep_the_variables(sandbox):
    sandbox.run_code("import pandas as pd\nrows = pd.DataFrame({'a': [1, 2]})\ndef total(): return int(rows.a.sum())")
    (copy,) = sandbox.fork()
    with copy:
        assert copy.run_code("rows.a += 1; total()").text == "5"
    sandbox.pause()
    assert sandbox.connect().run_code("total()").text == "3"


def test_a_sandbox_outlasts_a_restart_of_the_service(own):
    with Sandbox.create(envs={"A": "set"}) as sandbox:
        sandbox.run_code("x = 7")
        own.stop()
        own.start(own.url.removeprefix("http://"))
        assert sandbox.run_code("x").text == "7"
        assert sandbox.commands.run("echo $A").stdout == "set\n"
