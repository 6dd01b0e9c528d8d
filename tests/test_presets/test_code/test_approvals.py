"""Code that is held for approval."""


def test_held_code_runs_in_its_context_only_once_approved(box):
    box.run_code("held_runs = 0")
    held = box.request_approval(code="held_runs += 1; print('ran'); held_runs", message="Count?")
    assert box.run_code("held_runs").text == "0"
    result = held.approve().wait().result
    assert (result.exit_code, result.stdout, box.run_code("held_runs").text) == (0, "ran\n1\n", "1")


def test_its_error_is_kept_however_much_it_printed(box):
    result = box.request_approval(code="print('x' * 5_000_000); 1 / 0", message="Divide?").approve().wait().result
    assert (result.exit_code, result.truncated, "ZeroDivisionError" in result.stderr) == (1, True, True)
