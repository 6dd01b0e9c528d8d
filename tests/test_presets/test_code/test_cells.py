import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from boxwright.sdk import AsyncClient, Client, errors
from tests.support.metrics import peak_memory
from tests.test_cli.conftest import Cli
from tests.test_gateway.rest import Rest, events
from tests.test_presets.test_code.conftest import CODE
from tests.test_sdk.faulty_network import faulty_network

pytestmark = pytest.mark.timeout(1800)  # The first test may build the preset.


def test_the_first_cell_finds_the_libraries_imported_and_no_variables(box):
    source = "import sys; [name in sys.modules for name in ('numpy', 'pandas', 'matplotlib.pyplot')], 'pd' in dir()"
    assert box.run_code(source).text == "([True, True, True], False)"


def test_a_cell_gives_its_output_in_order_its_value_and_its_traceback(box):
    first = box.run_code("import os, sys\nx = 6\nprint('é'); os.system('echo b'); print('c', file=sys.stderr)\nx * 7")
    assert (first.stdout, first.stderr, first.text, first.error) == ("é\nb\n", "c\n", "42", None)
    failed = box.run_code("def divide():\n    return x / 0\ndivide()")
    assert (failed.error.name, failed.error.value) == ("ZeroDivisionError", "division by zero")
    assert "return x / 0" in failed.error.traceback
    assert "\x1b" not in failed.error.traceback
    assert failed.execution_count == first.execution_count + 1
    with pytest.raises(errors.CellFailedError, match="division by zero"):
        failed.check()


def test_tables_figures_and_json_are_rich_results(box):
    table, figure, value = box.run_code("""
        import pandas as pd, matplotlib.pyplot as plt
        display(pd.DataFrame({"n": [1.5, None], "when": pd.to_datetime(["2020-01-02", None])}))
        plt.bar(["a", "b"], [1, 2]); plt.title("Sales"); plt.show()
        {"list": [1, None]}
    """).results
    assert table.table == {"n": [1.5, None], "when": ["2020-01-02T00:00:00", None]}
    assert "<table" in table.html
    assert figure.png.startswith(b"\x89PNG")
    assert (figure.chart["title"], [bar["value"] for bar in figure.chart["elements"]]) == ("Sales", [1, 2])
    assert (value.json, value.main, table.main) == ({"list": [1, None]}, True, False)


def test_cells_have_the_boxs_environment_and_only_a_placeholder_of_its_secret(box):
    source = "import os; [os.environ.get(name) for name in ('GREETING', 'TOKEN', 'HOSTNAME')]"
    placeholder = box.exec("echo $TOKEN").stdout.strip()
    assert placeholder not in ("", "the-real-value")
    assert box.run_code(source, env={"GREETING": "once"}).value.json == ["once", placeholder, box.name]
    assert box.run_code(source).value.json == ["hello", placeholder, box.name]


def test_output_comes_while_the_cell_runs_and_an_interrupt_keeps_the_context(box):
    cell = box.stream_code("import time\nkept = 1\nprint('begun')\ntime.sleep(3000)")
    for piece in cell:
        assert piece.text == "begun\n"
        assert box.run_code("kept = 2", timeout=0.1).timed_out, "the wait for its turn counts"
        cell.interrupt()
    result = cell.wait()
    assert (result.error.name, result.timed_out, result.stdout) == ("KeyboardInterrupt", False, "")
    assert box.run_code("kept").text == "1"


@pytest.mark.parametrize(
    ("language", "assign", "read", "endless"),
    [
        ("python", "n = 7", "print(n)", ["while True: pass", "import asyncio; await asyncio.sleep(3000)"]),
        ("typescript", "let n: number = 7", "console.log(n)", ["for (;;);", "await new Promise(() => {})"]),
        ("bash", "n=7; nap() { sleep 3000; }", "echo $n", ["while true; do nap; done"]),
    ],
)
def test_a_timeout_ends_the_cell_and_keeps_the_context(box, language, assign, read, endless):
    box.run_code(assign, language=language).check()
    for source in endless:
        result = box.run_code(source, language=language, timeout=1)
        assert (result.timed_out, result.error.name, result.context_lost) == (True, "TimeoutError", False)
    assert box.run_code(read, language=language).stdout == "7\n"


def test_typescript_has_imports_await_and_names_that_can_be_declared_again(box):
    source = """import { basename } from "node:path"
        enum Size { Small = 2 }
        const size: Size = await Promise.resolve(Size.Small);
        ({ size, name: basename("/a/b"), greeting: process.env.GREETING })"""
    result = box.run_code(source, language="typescript", env={"GREETING": "once"})
    assert result.check().value.json == {"size": 2, "name": "b", "greeting": "once"}
    again = box.run_code(
        "const size = basename(process.env.GREETING)\nthrow new TypeError(size)", language="typescript"
    )
    assert (again.error.name, again.error.value) == ("TypeError", "hello")
    assert again.error.traceback.splitlines()[1].split(":")[1] == "2", "the line is the source's"


def test_bash_keeps_its_streams_apart_and_reports_a_status(box):
    result = box.run_code("echo $A; echo b >&2; cat; (exit 3)", language="bash", env={"A": "$(it's text)"})
    assert (result.stdout, result.stderr, result.error.value) == ("$(it's text)\n", "b\n", "3")
    assert "has exited" in box.run_code("set -e; false; echo never", language="bash").stderr
    assert box.run_code("echo $GREETING$A", language="bash").stdout == "hello\n"


def test_a_context_has_its_own_variables_and_folder_and_outlives_its_kernel(box):
    context = box.contexts.create("javascript", cwd="/srv")
    assert context in box.contexts.list()
    assert box.run_code("const own = 1; process.cwd()", context=context).text == "'/srv'"
    assert box.run_code("process.exit(3)", context=context).error.name == "SystemExit"
    died = box.run_code("process.kill(process.pid, own * 9)", context=context)
    assert (died.error.name, died.context_lost) == ("KernelDied", True)
    assert "was killed" in died.error.value
    assert box.run_code("typeof own", context=context).text == "'undefined'"
    box.contexts.delete(context)
    with pytest.raises(errors.ContextNotFoundError, match=context.id):
        box.run_code("1", context=context)
    with pytest.raises(errors.CommandNotStartedError, match="/missing"):
        box.contexts.create(cwd="/missing")


def test_an_installed_package_can_be_imported_by_a_local_script(box, tmp_path):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("greeter.py", "WORD = 'hi'")
        archive.writestr("greeter-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeter\nVersion: 1")
        archive.writestr("greeter-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("greeter-1.dist-info/RECORD", "")
    box.files.write("greeter-1-py3-none-any.whl", wheel.getvalue())
    (script := tmp_path / "main.py").write_text("import greeter\nif __name__ == '__main__': print(greeter.WORD)")
    assert box.run_file(script).error.name == "ModuleNotFoundError"
    box.install("./greeter-1-py3-none-any.whl")
    assert box.run_file(script).stdout == "hi\n"


def test_forks_keep_variables_and_draw_their_own_numbers_unless_seeded(client, box):
    draw = "import random, numpy; [random.random(), numpy.random.rand()]"
    with client.boxes.create(**CODE) as parent:
        mine, others = parent.run_code(f"kept = 5; {draw}").value.json, box.run_code(draw).value.json
        assert not set(mine) & set(others), "both are copies of the template"
        parent.run_code("random.seed(1)")
        with ThreadPoolExecutor() as pool:
            first, second, own = pool.map(
                lambda one: one.run_code(f"{draw} + [kept]").value.json, [*parent.fork(2), parent]
            )
        assert first[0] == second[0] == own[0] == 0.13436424411240122
        assert len({first[1], second[1], own[1]}) == 3
        assert first[2] == second[2] == 5
        parent.pause()
        parent.resume()
        assert parent.run_code("kept").text == "5"


def test_100_mb_pass_through_a_gateway_that_holds_little_of_them(cluster, box):
    before, size = peak_memory(cluster.pid("gateway")), 0
    rest, cell = Rest(cluster.url, cluster.api_key, "default"), {"source": "'0123456789' * 10_000_000"}
    with rest, rest.stream("POST", f"boxes/{box.name}/cells", json=cell) as response:
        for event in events(response):
            size += len(event.get("text", ""))
    assert (size, event["type"], event["context_lost"]) == (100_000_002, "end", False)
    assert peak_memory(cluster.pid("gateway")) - before < 40 << 20
    box.run_code("%reset -f out").check()


def test_a_cell_past_max_output_raises_and_is_stopped(box):
    with pytest.raises(errors.LimitError, match="max_output"):
        box.run_code("while True: print('x' * 1000)", max_output=100_000)
    assert box.run_code("1").text == "1"


def test_a_cell_runs_once_and_loses_nothing_over_connections_that_break(cluster, box):
    with faulty_network(cluster.url) as network, Client(url=network.url, api_key=cluster.api_key) as client:
        network.lose_answer_to, network.cut_after = b"/cells", 200_000
        result = client.boxes.ref(box.name).run_code("runs = globals().get('runs', 0) + 1; print('é' * 500_000); runs")
    assert (result.stdout == "é" * 500_000 + "\n", result.text) == (True, "1")
    assert network.cuts > 3


async def test_the_asynchronous_client_sends_a_large_cell(cluster, box):
    async with AsyncClient(url=cluster.url, api_key=cluster.api_key) as client:
        cell = client.boxes.ref(box.name).stream_code(f"len('{'é' * 100_000}')")
        assert [piece.text async for piece in cell] == ["100000"]


def test_the_command_line_prints_output_and_exits_as_the_cell_did(cluster, box):
    cli = Cli({"BOXWRIGHT_URL": cluster.url, "BOXWRIGHT_API_KEY": cluster.api_key})
    assert cli.text("code", box.name, input=b"print('a'); 1 + 1") == "a\n2\n"
    failed = json.loads(cli.text("code", box.name, "-c", "unknown", "-o", "json", code=1))
    assert failed["error"]["name"] == "NameError"


def test_an_interpreter_that_was_killed_is_replaced(client):
    with client.boxes.create(**CODE) as box:
        with pytest.raises(errors.InterpreterError, match="ended before"):
            box.run_code("import os, time; os.kill(os.getppid(), 9); time.sleep(3000)")
        assert [context.id for context in box.contexts.list()] == ["python", "javascript", "typescript", "bash"]
        box.files.remove("/usr/local/bin/boxwright-interpreter")
        with pytest.raises(errors.NoInterpreterError, match="preset `code`"):
            box.run_code("1")
