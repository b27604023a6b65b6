import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.pipeline

import fenlei
from fenlei.selection.assessment import assess

pytestmark = [
    pytest.mark.whole_program,
    pytest.mark.filterwarnings("ignore::fenlei.base.estimator.UnseenCategoryWarning"),
]


def test_a_model_that_memorised_ids_does_not_put_them_on_the_page(customers, report):
    X, y = customers
    text = report(fenlei.evaluate(fenlei.LogisticRegression(alpha=0.01).fit(X, y), X, y))
    assert "email" in text and "secret" not in text


def test_noise_is_not_called_better_than_guessing(customers, report):
    X, y = customers[0][["noise"]], customers[1]
    text = report(fenlei.evaluate(fenlei.GaussianNB().fit(X[:300], y[:300]), X[300:], y[300:]))
    assert "do not show that the model is any better than guessing" in text


def test_a_rare_class_is_judged_by_its_ranking(words):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 1))
    y = X[:, 0] + random.logistic(size=len(X)) > 4
    text = words(fenlei.evaluate(fenlei.LogisticRegression().fit(X, y), X, y)._repr_html_())
    assert "not clearly right more often" in text and "never predicts it" in text


def test_the_insights_find_what_made_the_labels(customers):
    X, y = customers[0].drop(columns="email"), customers[1]
    insights = assess(fenlei.evaluate(fenlei.LogisticRegression().fit(X, y), X, y)).insights
    assert insights.importances.columns == [X.columns[1], X.columns[0], "noise"]
    assert (np.diff(insights.effects[0].mean[:-1, 0]) > 0).all()
    root = insights.tree.root
    assert {root.column, *(child.column for child in root.children)} == set(X.columns[:2])
    assert 0.7 < insights.tree.accuracy < 0.9
    assert sum(leaf.share for leaf in root.leaves()) == pytest.approx(1)


def test_the_slider_starts_at_the_model_s_threshold(customers, report):
    X, y = customers[0][["noise"]], customers[1]
    result = fenlei.evaluate(fenlei.LogisticRegression(threshold=0.675).fit(X, y), X, y)
    assert f"At a threshold of67.5% Found{result.confusion[1, 1]} " in report(result)


@pytest.mark.parametrize(
    ("rows", "labels"),
    [(slice(1), "a"), (slice(0, 8, 2), "aaaa"), (slice(4), "abac"), (slice(2), "ab")],
    ids=["one row", "one class", "a new label", "two rows"],
)
def test_a_few_odd_rows_get_a_page(rows, labels, report):
    X = np.arange(40)[:, None] % 2 + np.linspace(0, 0.1, 40)[:, None]
    text = report(fenlei.evaluate(fenlei.GaussianNB().fit(X, list("ab" * 20)), X[rows], list(labels)))
    assert "How each column was read" in text and not re.search(r"\b(nan|None|inf)\b", text)


def test_a_wide_sparse_table_and_a_model_without_probabilities(report):
    X = scipy.sparse.random_array((300, 5000), density=0.002, format="lil", rng=0)
    X[::2, 7] = 1
    X, y = X.tocsr(), np.arange(300) % 2
    text = report(fenlei.evaluate(fenlei.LinearSVC().fit(X, y), X, y))
    assert "ROC" not in text and "error rate when shuffled x7" in text and "4,000 more number columns" in text


def test_a_text_column(report):
    X = pd.DataFrame({"note": [f"{'win free cash' if n % 2 else 'see you at'} number {n} today" for n in range(200)]})
    y = np.arange(200) % 2
    text = report(fenlei.evaluate(fenlei.MultinomialNB().fit(X, y), X, y))
    assert re.search(r"note text, [\d,]+ terms", text) and "present →" in text


def test_the_formats_of_a_file_s_dates_and_decimals_are_shown(report, tmp_path):
    lines = [f"{n % 28 + 1:02}/03/2024;{n % 2},{n}5;{n % 7};{'ab'[n % 2]}" for n in range(60)]
    (tmp_path / "rows.csv").write_text("\n".join(["day;price;count;label", *lines]))
    frame = fenlei.read_table(tmp_path / "rows.csv")
    X, y = frame.drop("label"), frame["label"]
    text = report(fenlei.evaluate(fenlei.GaussianNB().fit(X, y), X, y))
    assert "day date (%d/%m/%Y) price number (decimal-comma) count number Repeating" in text
    assert "price ≤ " in text and "On 20 rows that it did not learn from" in text


def test_a_notebook_shows_estimators_and_results(customers, words):
    X, y = customers[0].drop(columns="email"), customers[1]
    model = fenlei.C45Classifier()
    assert "Not fitted" in model._repr_html_()
    results = [fenlei.permutation_importance(model.fit(X, y), X, y), fenlei.partial_dependence(model, X, 0)]
    for shown, expected in zip([model, *results], ["= 企业套餐", X.columns[0], "企业套餐"], strict=True):
        page = shown._repr_mimebundle_()["text/html"]
        assert expected in words(page) and "<img" not in page and "<script" not in page
    with sklearn.config_context(display="text"):
        assert model._repr_mimebundle_() == {"text/plain": "C45Classifier()"}


def test_a_notebook_shows_reasons_and_votes(customers, words):
    X, y = customers[0].drop(columns="email"), customers[1]
    reasons = fenlei.explain(fenlei.DecisionTreeClassifier(max_depth=2).fit(X, y), X[:12])
    text = words(reasons._repr_html_())
    assert reasons.reasons(9)[0].text in text and "The first 10 of 12 rows" in text
    votes = fenlei.explain(fenlei.KNeighborsClassifier(4).fit(X, y), X[:1])
    assert f"25% row 0 is {y[0]}, at distance" in words(votes._repr_html_())


def test_a_notebook_shows_our_estimators_inside_a_pipeline(customers):
    X, y = customers[0].drop(columns="email"), customers[1]
    pipeline = sklearn.pipeline.make_pipeline(fenlei.NCA(max_iter=1), fenlei.LogisticRegression()).fit(X, y)
    assert "LogisticRegression" in pipeline._repr_html_()
