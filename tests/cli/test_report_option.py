import html
import json
from pathlib import Path

import pytest

import fenlei

pytestmark = pytest.mark.whole_program


@pytest.fixture
def model_file(run):
    table = fenlei.read_table("penguins.csv")
    fenlei.save(fenlei.GaussianNB().fit(table.drop("species"), table["species"]), "model")


def test_evaluate_writes_a_page_that_agrees_with_its_output(run, model_file):
    result = json.loads(run("evaluate model penguins.csv --json --report", "my page.html").out)
    page = html.unescape(Path("my page.html").read_text(encoding="utf-8"))
    assert f"<strong>{result['metrics']['accuracy']['value']:.1%}</strong> of these rows" in page
    assert "fenlei evaluate model penguins.csv --json --report 'my page.html'" in page


@pytest.mark.parametrize(
    ("page", "cause"), [("model", "input"), ("penguins.csv", "input"), ("no/page.html", "No such")]
)
def test_evaluate_refuses_a_page_it_must_not_write(run, model_file, page, cause):
    assert cause in run(f"evaluate model penguins.csv --report {page}", status=2).err


def test_train_writes_a_page_with_the_command_that_repeats_it(run):
    line = "train penguins.csv --target species --trials 1 --report page.html"
    run(line)
    page = Path("page.html").read_text(encoding="utf-8")
    assert f"<pre>fenlei {line}</pre>" in page and "The models tried" in page
