import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

import fenlei
from fenlei.selection.assessment import performance_of

pytestmark = pytest.mark.whole_program


def search(X, y, **options):
    models = [fenlei.LogisticRegression(), fenlei.DecisionTreeClassifier()]
    return fenlei.AutoClassifier(models=models, trials=2, random_state=0, **options).fit(X, y)


@pytest.fixture(scope="module")
def model(customers):
    return search(*customers, costs={"<i>流失</i>": 3, "stays": 1})


def test_the_page_of_a_search(model, report):
    text = report(model)
    assert f"right on {model.estimate_['accuracy']['value']:.1%} of new rows" in text
    assert "The positive class is <i>流失</i>" in text and "above 25%" in text
    assert all(entry["name"] in text for entry in model.leaderboard_)
    assert all(finding["message"] in text for finding in model.findings_)
    assert "email not used" in text and "secret" not in text and "Mean probability of <i>流失</i>" in text


def test_the_charts_use_out_of_fold_predictions(customers):
    X, y = customers[0][["noise"]], customers[1]
    memoriser = fenlei.AutoClassifier(models=[fenlei.DecisionTreeClassifier()], trials=1, random_state=0).fit(X, y)
    assert performance_of(memoriser).curves[0].area < 0.6


def test_the_slider_s_start_is_the_confusion_matrix(model, customers):
    performance = performance_of(model)
    at, cuts = performance.cuts.thresholds.tolist().index(model.threshold_), performance.cuts
    expected = confusion_matrix(customers[1] != model.positive_, model.oof_proba_[:, 0] <= model.threshold_)
    assert performance.confusion.tolist() == expected.tolist()
    assert [cuts.true_above[at], cuts.true_below[at], cuts.false_above[at], cuts.false_below[at]] == [*expected.flat]


def test_a_leak_is_named_in_the_answer(customers, report):
    X, y = customers
    text = report(search(X.assign(refund=np.where(y == "stays", np.nan, 1.0)), y))
    assert "refund may give the answer away" in text.split("Findings")[0]


def test_a_restored_model_reports_without_rows(model, report, tmp_path):
    fenlei.save(model, tmp_path / "model")
    for restored in (fenlei.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        text = report(restored)
        assert "This needs rows" in text and "ROC curve" in text


def test_an_unfitted_model_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        fenlei.AutoClassifier().report(tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


def test_the_leaderboard_is_drawn_and_shown(model):
    ax = fenlei.plot.leaderboard(model, ax=Figure().add_subplot())
    assert list(ax.lines[0].get_xdata()) == [entry["log_loss"] for entry in model.leaderboard_]
    assert model.leaderboard_[0]["name"] in model._repr_html_()


def test_a_small_table_s_missing_shares_count_every_row(model, customers, report):
    spend = customers[0].iloc[:, 1]
    assert f"{spend.name} number {spend.isna().mean():.1%}" in report(model)
