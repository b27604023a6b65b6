import html
import re

import numpy as np
import pandas as pd
import pytest

_MARKUP = re.compile(r"<(style|script).*?</\1>|<[^>]*>", re.DOTALL)


@pytest.fixture(scope="session")
def customers():
    """A table whose names hold markup, TeX and Chinese, and its labels. The `email` of each row is a secret."""
    random, rows = np.random.default_rng(0), 600
    plans = random.choice(["<b>basic</b>", "</script><script>window.hacked=1</script>", "企业套餐"], rows)
    spend = random.normal(50, 15, rows)
    X = pd.DataFrame(
        {
            '<img src=x onerror="window.hacked=1">': plans,
            r"每月消费 $\oops$": np.where(random.random(rows) < 0.1, np.nan, spend),
            "noise": random.normal(size=rows),
            "email": [f"secret{row}@example.com" for row in range(rows)],
        }
    )
    leaves = (spend - 50) / 8 + 2.5 * (plans == "企业套餐") + random.logistic(size=rows) > 2
    return X, pd.Series(np.where(leaves, "<i>流失</i>", "stays"), name="</title>状态")


@pytest.fixture
def words():
    """The text of some HTML."""
    return lambda page: " ".join(html.unescape(_MARKUP.sub("", page)).split())


@pytest.fixture
def report(words, tmp_path):
    def text_of(result):
        result.report(tmp_path / "page.html")
        return words((tmp_path / "page.html").read_text(encoding="utf-8"))

    return text_of
