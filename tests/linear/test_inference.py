"""Unpenalised fits and their summaries, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from fenlei import LinearRegression, LogisticRegression, NegativeBinomialRegressor, PoissonRegressor

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
CLOSE = 1e-5


def design(X):
    """The columns under the names that a summary gives them."""
    return pd.get_dummies(X, prefix_sep=" = ", drop_first=True).astype(float).assign(**{"(intercept)": 1.0})


def assert_same_table(summary, theirs):
    ours = summary.table.to_pandas().set_index("term")
    assert set(ours.index) == set(theirs.params.index) - {"alpha"}
    assert_allclose(ours["coefficient"], theirs.params[ours.index], rtol=CLOSE)
    assert_allclose(ours["std_error"], theirs.bse[ours.index], rtol=CLOSE)
    assert_allclose(ours["p_value"], theirs.pvalues[ours.index], rtol=1e-3, atol=1e-12)
    assert_allclose(ours[["low", "high"]], theirs.conf_int().loc[ours.index], rtol=1e-3)
    assert_allclose([summary.log_likelihood, summary.aic], [theirs.llf, theirs.aic], rtol=1e-8)


def negative_binomial(y, X, **options):
    """statsmodels' default optimiser stops short, so Newton's method finishes."""
    model = sm.NegativeBinomial(y, X, **options)
    return model.fit(model.fit(method="lbfgs", disp=False).params, method="newton", disp=False, tol=1e-12)


@pytest.fixture
def visits():
    random, rows = np.random.default_rng(0), 600
    X = pd.DataFrame(
        {
            "age": random.uniform(18, 90, rows),
            "income": random.normal(40, 9, rows),
            "town": random.choice(["a", "b", "c"], rows),
        }
    )
    years = random.uniform(0.5, 4, rows)
    means = years * np.exp(X["age"] / 50 - X["income"] / 90 + (X["town"] == "b") / 2)
    return X, random.poisson(means * random.gamma(2, 0.5, rows)), years


@pytest.mark.shared
def test_logistic_regression_on_credit_g(public_set):
    X, y = public_set("credit_g")
    summary = LogisticRegression(alpha=0).fit(X, y).summary()
    assert_same_table(summary, theirs := sm.Logit(y == "good", design(X)).fit(disp=False))
    assert_allclose(summary.table["odds_ratio"], np.exp(theirs.params[summary.table["term"].to_list()]), rtol=CLOSE)
    assert_allclose([summary.deviance, summary.null_deviance], [-2 * theirs.llf, -2 * theirs.llnull])


@pytest.mark.shared
@pytest.mark.parametrize("name", ["quine", "nmes1988", "randhie"])
def test_count_regressions_on_public_counts(public_set, name):
    X, y = public_set(f"counts/{name}")
    assert_same_table(PoissonRegressor().fit(X, y).summary(), sm.Poisson(y, design(X)).fit(disp=False))
    summary, theirs = NegativeBinomialRegressor().fit(X, y).summary(), negative_binomial(y, design(X))
    assert_same_table(summary, theirs)
    assert_allclose(
        [summary.dispersion, summary.dispersion_error], [theirs.params["alpha"], theirs.bse["alpha"]], CLOSE
    )


def test_least_squares_with_an_offset(visits):
    X, y, years = visits
    model, theirs = LinearRegression().fit(X, y, offset=years), sm.OLS(y - years, design(X)).fit()
    assert_same_table(model.summary(), theirs)
    assert_allclose(model.predict(X, offset=years), theirs.fittedvalues + years)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (PoissonRegressor(), sm.families.Poisson()),
        (NegativeBinomialRegressor(dispersion=0.7), sm.families.NegativeBinomial(alpha=0.7)),
    ],
    ids=["poisson", "given dispersion"],
)
def test_exposure_offset_and_weights(visits, model, family):
    X, y, years = visits
    weights, offset = np.arange(len(y)) % 4, np.sin(np.arange(len(y))) / 3
    theirs = sm.GLM(y, design(X), family, offset, years, freq_weights=weights).fit(tol=1e-13)
    summary = model.fit(X, y, weights, offset=offset, exposure=years).summary()
    assert_same_table(summary, theirs)
    assert_allclose([summary.deviance, summary.null_deviance], [theirs.deviance, theirs.null_deviance])
    assert_allclose(summary.table["rate_ratio"], np.exp(summary.table["coefficient"]))
    assert_allclose(model.predict(X, offset=offset, exposure=years), theirs.mu, rtol=CLOSE)
    assert_allclose(model.predict(X, offset=offset), theirs.mu / years, rtol=CLOSE)


def test_estimated_dispersion_with_exposure(visits):
    X, y, years = visits
    model = NegativeBinomialRegressor().fit(X, y, exposure=years)
    assert_same_table(model.summary(), theirs := negative_binomial(y, design(X), exposure=years))
    assert_allclose(model.dispersion_, theirs.params["alpha"], rtol=CLOSE)
    assert "Try NegativeBinomialRegressor" in " ".join(PoissonRegressor().fit(X, y, exposure=years).summary().notes)


def test_counts_that_vary_little_give_the_poisson_model(visits):
    X = visits[0]
    y = np.random.default_rng(0).binomial(6, X["age"] / 100)
    model = NegativeBinomialRegressor().fit(X, y)
    assert model.dispersion_ == 0
    assert_allclose(model.predict(X), sm.Poisson(y, design(X)).fit(disp=False).predict(), rtol=CLOSE)


def test_a_multinomial_summary_compares_with_the_first_class(visits):
    X, y, _ = visits
    y = np.digitize(y, [2, 6])
    summary, theirs = LogisticRegression(alpha=0).fit(X, y).summary(), sm.MNLogit(y, design(X)).fit(disp=False)
    for outcome in (1, 2):
        ours = summary.table.filter(outcome=f"{outcome} against 0").to_pandas().set_index("term")
        assert_allclose(ours["coefficient"], theirs.params[outcome - 1][ours.index], rtol=CLOSE)
        assert_allclose(ours["std_error"], theirs.bse[outcome - 1][ours.index], rtol=CLOSE)
    assert_allclose(summary.aic, theirs.aic)


def test_a_penalised_summary_has_no_tests(visits):
    X, y, _ = visits
    summary = LogisticRegression().fit(X, y > 3).summary()
    assert summary.table.columns == ["term", "coefficient", "odds_ratio"]
    assert "Penalised" in str(summary)


def test_collinear_columns_are_named_and_left_out(visits):
    X, y, _ = visits
    summary = PoissonRegressor().fit(X.assign(both=X["age"] - 2 * X["income"], one=1.0), y).summary()
    assert summary.collinear == {"both": ["age", "income"], "one": []}
    assert "'both' is collinear with 'age', 'income'" in str(summary)
    kept = summary.table.drop_nulls("coefficient")
    theirs = sm.Poisson(y, design(X)).fit(disp=False)
    assert_allclose(kept["std_error"], theirs.bse[kept["term"].to_list()], rtol=CLOSE)


def test_separating_columns_are_named(visits):
    X, y, _ = visits
    with pytest.warns(ConvergenceWarning, match="perfectly by 'age': set alpha"):
        summary = LogisticRegression(alpha=0).fit(X, X["age"] > 50).summary()
    assert summary.separating == ["age"]
    assert summary.table["std_error"].is_null().all()
    with pytest.warns(ConvergenceWarning, match="perfectly by 'town'"):
        summary = LogisticRegression(alpha=0).fit(X, (y > 3) | (X["town"] == "c")).summary()
    assert summary.table.filter(summary.table["std_error"].is_null())["term"].to_list() == ["town = c"]


@pytest.mark.parametrize(
    ("model", "y", "options", "cause"),
    [
        (PoissonRegressor(), [1, -1, 2], {}, "row 1 is negative"),
        (PoissonRegressor(), [0, 0, 0], {}, "zero in every row"),
        (PoissonRegressor(), [1, 0, 2], {"exposure": [1, 0, 1]}, "exposure must be above zero"),
        (PoissonRegressor(), [1, 0, 2], {"exposure": [1, 1]}, "exposure has 2"),
        (PoissonRegressor(), [1, 0, 2], {"offset": [1, 900, 1]}, "did you mean exposure"),
        (LinearRegression(), [1, 0, 2], {"exposure": 2}, "takes an offset"),
    ],
)
def test_bad_counts_name_their_cause(model, y, options, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit([[0], [1], [2]], y, **options)
