import datetime
import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score
from sklearn.neighbors import NearestNeighbors

import fenlei
from fenlei import plot

matplotlib.use("agg")
pytestmark = pytest.mark.whole_program


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def plane(classes=2, rows=300):
    random = np.random.default_rng(0)
    y = np.arange(rows) % classes
    return pd.DataFrame({"a": y + random.normal(0, 0.6, rows), "b": 1000 + 50 * random.normal(size=rows)}), y


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_error_charts_draw_what_scikit_learn_computes():
    X, y = plane()
    model = fenlei.GaussianNB().fit(X, y)
    result, scores = fenlei.evaluate(model, X, y), model.predict_proba(X)[:, 1]
    counts = [int(text.get_text()) for text in plot.confusion(result).texts]
    assert counts == confusion_matrix(y, model.predict(X)).ravel().tolist()
    across, up = plot.roc(result).lines[0].get_data()
    assert np.trapezoid(up, across) == pytest.approx(roc_auc_score(y, scores), abs=1e-3)
    across, up = plot.precision_recall(result).lines[0].get_data()
    assert np.trapezoid(up, across) == pytest.approx(average_precision_score(y, scores), abs=3e-3)
    assert_allclose(*plot.calibration(result).lines[1].get_data(), atol=0.15)


def test_of_many_classes_the_hardest_are_named():
    X, y = plane(12, 600)
    X["a"] = np.where(y < 3, X.a - y, X.a + 10 * y)
    ax = plot.roc(fenlei.evaluate(fenlei.GaussianNB().fit(X, y), X, y))
    assert sorted(legend_of(ax)) == ["0", "1", "2", "9 easier classes", "guessing"]


def test_names_are_not_taken_for_tex_or_hidden():
    X, y = plane(3)
    X, y = X.rename(columns={"a": r"$\frac$"}), np.array(["_x", r"$\oops$", "a\x00b"])[y]
    model = fenlei.DecisionTreeClassifier(max_depth=2).fit(X, y)
    result = fenlei.evaluate(model, X, y)
    charts = [plot.regions(model, X, y, ax=pyplot.axes()), plot.tree(model), plot.confusion(result)]
    charts += [plot.importances(fenlei.permutation_importance(model, X, y))]
    for ax in charts:
        ax.figure.savefig(io.BytesIO(), dpi=20)
    assert legend_of(charts[0]) == [r"$\oops$", "_x", "a b"]


def test_dependence_on_dates_levels_and_missing_cells():
    days = np.arange(200)
    X = pd.DataFrame({"day": pd.Timestamp("2026-01-01") + pd.to_timedelta(days, "D"), "shop": list("pq") * 100})
    X.loc[:9, "day"] = None
    model = fenlei.DecisionTreeClassifier().fit(X, (days > 100) & (X.shop == "q"))
    by_day = plot.dependence(fenlei.partial_dependence(model, X, "day"))
    assert isinstance(by_day.lines[0].get_xdata()[0], datetime.datetime) and legend_of(by_day) == ["if missing"]
    assert by_day.lines[0].get_ydata()[[0, -1]].tolist() == [0, 0.5]
    by_shop = plot.dependence(fenlei.partial_dependence(model, X, "shop"), of=False)
    assert [text.get_text() for text in by_shop.get_yticklabels()] == ["p", "q"]
    assert by_shop.lines[0].get_xdata().tolist() == [1, 101 / 200]


def test_a_row_s_steps_end_at_its_probability():
    X, y = plane(3)
    model = fenlei.DecisionTreeClassifier(max_depth=4).fit(X, y)
    ax = plot.reasons(fenlei.explain(model, X[:5]), 4, most=1)
    assert ax.get_yticklabels()[0].get_text().startswith("a = ")
    assert ax.patches[0].get_x() == pytest.approx(1 / 3)
    assert ax.patches[-1].get_x() + ax.patches[-1].get_width() == pytest.approx(model.predict_proba(X)[4].max())


def test_a_tree_has_a_box_for_each_node():
    X = pd.DataFrame({"sky": list("abc") * 4, "heat": np.arange(12) / 3})
    ax = plot.tree(fenlei.ID3Classifier().fit(X[["sky"]], X.sky == "b"))
    assert sorted(text.get_text().split("\n")[0] for text in ax.texts) == ["all rows", "sky = a", "sky = b", "sky = c"]
    ax = plot.tree(fenlei.DecisionTreeRegressor().fit(X[["heat"]], X.heat > 1.1), max_depth=1)
    assert ax.texts[0].get_text() == "heat ≤ 1.1667\n0\n33.3% of rows"


def test_regions_show_an_svm_s_margin_and_support_vectors():
    X, y = plane()
    model = fenlei.SVC().fit(X, y)
    ax = plot.regions(model, X, y)
    *_, margin, rings = ax.collections
    assert_allclose(rings.get_offsets(), X.iloc[model.support_])
    for level, path in zip([-1, 0, 1], margin.get_paths(), strict=True):
        assert_allclose(model.decision_function(pd.DataFrame(path.vertices, columns=X.columns)), level, atol=0.01)
    (left, right, bottom, top), image = ax.images[0].get_extent(), ax.images[0].get_array()
    across, up = np.linspace(left, right, image.shape[1]), np.linspace(bottom, top, len(image))
    assert_array_equal(image[100], model.predict(pd.DataFrame({"a": across, "b": up[100]})))


def test_a_neighborhood_rings_the_nearest_rows_of_each_space():
    X, y = plane()
    learner = fenlei.NCA().fit(X, y)
    spaces = ((X - X.mean()) / X.std(ddof=0)).to_numpy(), learner.transform(X)
    for ax, points in zip(plot.neighborhood(learner, X, y, 7, k=4), spaces, strict=True):
        nearest = NearestNeighbors(n_neighbors=4).fit(points).kneighbors()[1][7]
        assert_allclose(ax.collections[2].get_offsets(), points[nearest], atol=1e-9)


def test_a_learning_curve_shows_a_tree_s_overfitting():
    training, held_out = plot.learning_curve(fenlei.DecisionTreeClassifier(), *plane(), points=3).lines
    assert training.get_xdata()[-1] == 200 and 15 < training.get_xdata()[0] < 25
    assert not training.get_ydata().any() and (held_out.get_ydata() > 1).all()


def test_a_loss_curve_has_each_epoch():
    model = fenlei.MLPClassifier(max_iter=4, random_state=0).fit(*plane())
    assert [list(line.get_ydata()) for line in plot.loss_curve(model).lines] == [
        model.loss_curve_,
        model.validation_losses_,
    ]


def test_a_lasso_path_starts_at_zero_and_marks_the_choice():
    model = fenlei.LogisticRegression(alpha="cv", l1_ratio=1).fit(*plane())
    ax = plot.penalty_path(model)
    assert legend_of(ax) == ["a", "b", "chosen"] and ax.lines[2].get_xdata()[0] == model.alpha_
    alphas, effects = ax.lines[0].get_data()
    assert effects[0] == pytest.approx(0, abs=1e-6)
    assert effects[alphas == model.alpha_] == pytest.approx(model.coef_[0, 0] * plane()[0].a.std(ddof=0), rel=1e-3)


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda model, X, y: plot.regions(model, X, y), "just two dense columns"),
        (lambda model, X, y: plot.neighborhood(model, X, y, 0), "an NCA or an LMNN"),
        (lambda model, X, y: plot.tree(model), "a single tree"),
        (lambda model, X, y: plot.roc(model), "the result of evaluate"),
        (lambda model, X, y: plot.roc(fenlei.AutoClassifier()), "not fitted"),
        (lambda model, X, y: plot.leaderboard(model), "an AutoClassifier"),
        (lambda model, X, y: plot.loss_curve(model), "an MLPClassifier"),
        (lambda model, X, y: plot.penalty_path(model), "alpha='cv'"),
        (lambda model, X, y: plot.roc(fenlei.evaluate(fenlei.SVC().fit(X, y), X, y)), "no probabilities"),
    ],
)
def test_the_wrong_thing_to_draw_is_named(draw, cause):
    X, y = plane()
    X["c"] = 1.0
    with pytest.raises(ValueError, match=cause):
        draw(fenlei.GaussianNB().fit(X, y), X, y)
    assert not pyplot.get_fignums()
