import re

from boxwright.sdk.tools import Policy, Toolbox


def test_a_model_gets_values_errors_charts_and_a_way_to_long_output(client, box):
    with Toolbox(client, Policy(boxes=[box.name])) as tools:

        def run(code):
            result = tools.call("run_code", {"box": box.name, "code": code, "timeout": 3000})
            assert not result.is_error, result.text
            return result

        assert run("for_model = 6; print('set')").text == "set"
        assert run("for_model * 7").text == "42"
        assert re.match(r"\[The cell raised ZeroDivisionError\.\]\n.*1 / 0", run("1 / 0").text, re.DOTALL)
        chart = run("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()")
        assert [picture.media_type for picture in chart.pictures] == ["image/png"]

        text = run("print(*range(10_000))").text
        assert (text[:5], text[-9:]) == ("0 1 2", "9998 9999")
        path = re.search(r"read_file on (\S+)\.\]", text)[1]
        assert box.files.read_text(path) == " ".join(map(str, range(10_000)))
