import json

import distributed
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fenlei
from cluster.test_faults import kill_a_worker
from fenlei import AutoClassifier, GradientBoostingClassifier
from fenlei.cli.main import main
from fenlei.selection import sampled
from fenlei.selection.cluster_runner import ClusterRunner

pytestmark = pytest.mark.whole_program


def test_trials_give_the_model_of_one_machine_though_a_worker_is_killed(client, table, monkeypatch, tmp_path):
    X, y = table[::20].drop("grade"), table[::20]["grade"]
    options = {"models": ["boosting", "bayes"], "trials": 4, "random_state": 0}
    submit, submitted = ClusterRunner.submit, []

    def submit_and_kill(self, unit):
        submitted.append(submit(self, unit))
        if len(submitted) == 6:
            kill_a_worker(client)
        return submitted[-1]

    monkeypatch.setattr(ClusterRunner, "submit", submit_and_kill)
    here, there = AutoClassifier(**options).fit(X, y), AutoClassifier(**options).fit(X, y, client=client)
    assert len(submitted) > 6
    assert (there.trials_, there.estimate_) == (here.trials_, here.estimate_)
    fenlei.save(there, tmp_path / "model")
    assert_array_equal(fenlei.load(tmp_path / "model").predict_proba(X), here.predict_proba(X))
    assert not [
        name
        for names in client.run(lambda dask_worker: list(dask_worker.plugins)).values()
        for name in names
        if "fenlei" in name
    ]


def test_a_client_that_is_not_the_default_one(client, folder, monkeypatch):
    monkeypatch.setattr(sampled, "MOST_ROWS", 500)
    monkeypatch.setattr(sampled, "MOST_CELLS_ON_ONE_WORKER", 0)
    model = AutoClassifier(models=[GradientBoostingClassifier(n_estimators=2)], trials=1)
    with distributed.Client(client.scheduler.address, set_as_default=False) as own, monkeypatch.context() as patch:
        patch.setattr(distributed.client, "_get_global_client", lambda: None)
        assert model.fit(folder, "grade", client=own).row_count_ > 500


def test_a_winner_of_the_sample_is_fitted_on_all_rows_once(client, folder, monkeypatch):
    monkeypatch.setattr(sampled, "MOST_ROWS", 500)
    refitted, searched = sampled.refitted, []

    def note_and_refit(blend, *arguments):
        searched.extend(blend.members)
        return refitted(blend, *arguments)

    monkeypatch.setattr(sampled, "refitted", note_and_refit)
    model = AutoClassifier(models=[GradientBoostingClassifier(n_estimators=2)], trials=1).fit(folder, "grade")
    assert [(member.weight, len(member.learners)) for member in searched] == [(0.5, 1), (0.5, 5)]
    assert [(member.weight, len(member.learners)) for member in model.model_.members] == [(1, 1)]


def train(capsys, *arguments, status=0):
    with pytest.raises(SystemExit) as ending:
        main(["train", *map(str, arguments), "--json"])
    printed = capsys.readouterr()
    assert ending.value.code == status, printed.err
    return printed.err if status else json.loads(printed.out)


@pytest.mark.parametrize("cells_on_one_worker", [0, 10**9])
def test_train_searches_a_sample_of_a_folder_and_fits_the_winner_on_all_rows(
    cells_on_one_worker, client, table, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(sampled, "MOST_ROWS", 1500)
    monkeypatch.setattr(sampled, "MOST_CELLS_ON_ONE_WORKER", cells_on_one_worker)
    row = pl.int_range(pl.len())
    table = table.with_columns(
        pl.when(row >= 10).then("grade"), id=pl.format("r{}", row), day=pl.format("{}/01/2020", row % 28 + 1)
    )
    (tmp_path / "data").mkdir()
    for index, part in enumerate(table.iter_slices(5000)):
        part.write_parquet(tmp_path / "data" / f"{index}.parquet")
    options = tmp_path / "data", "--target", "grade", "--out", tmp_path / "model", "--cluster", client.scheduler.address

    result = train(
        capsys, *options, "--models", "bayes", "--trials", 1, "--ignore", "count", "--format", "day=%d/%m/%Y"
    )
    messages = {finding["kind"]: finding["message"] for finding in result["findings"]}
    assert result["rows"] == len(table) - 10
    assert f"fitted on all {len(table) - 10:,} rows" in messages["sample"]
    assert {"unlabelled", "id"} <= set(messages)
    assert (result["columns"]["day"], result["formats"]["day"]) == ("date", "%d/%m/%Y")
    (member,) = fenlei.load(tmp_path / "model").model_.members
    counts = table["grade"].drop_nulls().value_counts().sort("grade")["count"]
    assert_allclose(member.learners[0].classifier.class_count_, counts)

    assert "'svm' needs its table in memory" in train(capsys, *options, "--models", "svm", status=2)


def test_files_that_spell_their_labels_in_different_ways(client, tmp_path, capsys):
    (tmp_path / "data").mkdir()
    for index, labels in enumerate([["Yes", "No"] * 30, ["yes", "no"] * 20]):
        part = pl.DataFrame({"x": [row % 7 for row in range(len(labels))], "y": labels})
        part.write_parquet(tmp_path / "data" / f"{index}.parquet")
    options = "--target", "y", "--out", tmp_path / "model", "--cluster", client.scheduler.address
    result = train(capsys, tmp_path / "data", *options, "--models", "bayes", "--trials", 1)
    assert (result["classes"], result["findings"][0]["kind"]) == (["No", "Yes"], "file")


def test_a_folders_strings_are_typed_as_on_one_machine(client, tmp_path, capsys):
    rows = range(120)
    table = pl.DataFrame(
        {
            "price": [f"${row * 37.5:,.2f}" for row in rows],
            "day": [f"{row // 5 + 1:02}/01/2020" for row in rows],  # ambiguous in the first file alone
            "country": [["NA", "DE", "FR"][row % 3] for row in rows],
            "items": [[101, 200 + row % 4] for row in rows],
            "unused": [f"0{row % 3 + 1}/02/2020" for row in rows],
            "y": [row % 3 == 0 for row in rows],
        }
    )
    (tmp_path / "data").mkdir()
    for index, part in enumerate(table.iter_slices(40)):
        part.write_parquet(tmp_path / "data" / f"{index}.parquet")
    options = tmp_path / "data", "--target", "y", "--models", "bayes", "--trials", 1, "--ignore", "unused", "--out"
    alone = train(capsys, *options, tmp_path / "alone")
    together = train(capsys, *options, tmp_path / "together", "--cluster", client.scheduler.address)
    assert together["columns"] == alone["columns"]
    assert [alone["columns"][name] for name in ("price", "day", "items")] == ["number", "date", "category"]
    assert fenlei.load(tmp_path / "together").schema_.categories[2].levels == ["DE", "FR", "NA"]
