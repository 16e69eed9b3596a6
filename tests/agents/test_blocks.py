import pytest

from agentbench.environments.code.blocks import fenced, find_code


@pytest.mark.parametrize(
    ("reply", "source", "repairs"),
    [
        ("I will look.\n```python\nx = 1\nprint(x)\n```\nThen I answer.", "x = 1\nprint(x)", ()),
        ("Code: ```Py\r\nif x:\r\n    f()\r\n```", "if x:\n    f()", ()),
        ("1. First\n   ```python\n   if x:\n       f()\n   ```", "if x:\n    f()", ()),
        ("```python\nx = 1\n```\nand\n```tool_code\nprint(x)```", "x = 1\nprint(x)", ()),
        ("```python\nf()\n```\nOutput:\n```\ng(1)\n```", "f()", ()),
        ("```json\n{}\n```\n```python\nf()\n```", "f()", ()),
        ("```\nf(1)\n```", "f(1)", ()),
        ("```python final_answer(1)```", "final_answer(1)", ()),
        ('```python\nprint("``` or ```")\n```', 'print("``` or ```")', ()),
        ("```python\nf()", "f()", ("unclosed_fence",)),
        ("x = stock('A1')\nprint(x)", "x = stock('A1')\nprint(x)", ("no_fence",)),
    ],
)
def test_python_is_found_as_models_write_it(reply, source, repairs):
    assert find_code(reply, {"stock"}) == (source, repairs)


@pytest.mark.parametrize("reply", ["", "17", "```\n17\n```", "```bash\nf(1)\n```", "Use `stock(sku)`.", "Item(s): 2"])
def test_other_replies_hold_no_code(reply):
    assert find_code(reply, {"stock"}) is None


def test_code_that_holds_a_fence_survives_being_fenced():
    source = 'write("a.md", """\n```python\nx\n```\n""")'
    assert find_code(fenced(source), ()).source == source
