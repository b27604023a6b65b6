import json
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from sklearn.dummy import DummyClassifier
from storage.fuzz import fuzz, with_manifest, write_with_checksum
from storage.saved_models import CASES, small_model, small_table

import fenlei
from contract.estimators import every_estimator
from fenlei.storage.manifest import Reader, Writer
from fenlei.storage.whole import write_whole


@pytest.fixture(scope="module")
def model():
    return small_model(fenlei.GradientBoostingClassifier)


@pytest.fixture
def path(model, tmp_path):
    fenlei.save(model, tmp_path / "model")
    return tmp_path / "model"


def refusal(path):
    with pytest.raises(ValueError, match="model") as caught:
        fenlei.load(path)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_cut_or_altered_file_is_refused(path):
    whole = path.read_bytes()
    for at in np.linspace(0, len(whole) - 1, 150).astype(int):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            refusal(path)


def test_a_newer_format_is_refused(path):
    write_with_checksum(path, safetensors.numpy.load(path.read_bytes()), version="2")
    assert "needs a newer fenlei" in refusal(path)


@pytest.mark.parametrize(
    "manifest",
    [
        {"estimator": ["save", {}]},
        {"record": ["os.system", {}]},
        {"array": ["O", [1], "manifest", 0]},
        json.loads("[" * 500 + "]" * 500),
        {"csr": [[], [], [0], [0, 2**62]]},
    ],
    ids=["function", "foreign", "objects", "nesting", "sparse"],
)
def test_a_file_can_name_nothing_but_models(path, manifest):
    write_with_checksum(path, with_manifest({}, manifest))
    assert "damaged" in refusal(path)


def test_a_small_file_cannot_ask_for_much_memory(path):
    write_with_checksum(
        path, with_manifest({"int8": np.zeros(10**6, np.int8)}, [{"array": ["f8", [10**6], "int8", 0]}] * 9)
    )
    assert "invalid array" in refusal(path)


@every_estimator
def test_a_mutated_file_is_refused_or_works(kind, tmp_path):
    fenlei.save(small_model(kind), tmp_path / kind.__name__)
    outcomes, crashes = fuzz(tmp_path / kind.__name__, 40, tmp_path)
    assert not crashes
    assert {"refused", "used"} <= set(outcomes)


def test_what_would_need_code_is_refused_by_name(path):
    model = fenlei.load(path).set_params(monotonic_cst=DummyClassifier())
    with pytest.raises(ValueError, match=r"monotonic_cst: a DummyClassifier"):
        fenlei.save(model, path)


def test_a_full_disk_leaves_the_earlier_file(model, path):
    earlier, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="model"):
            fenlei.save(model, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [earlier]


def test_a_kill_leaves_the_earlier_file(path):
    earlier = path.read_bytes()
    script = f"""
import os, sys
from {write_whole.__module__} import write_whole
with write_whole(sys.argv[1]) as file:
    file.write(b"half"), file.flush()
    os.kill(os.getpid(), {signal.SIGKILL})
"""
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == -signal.SIGKILL
    assert path.read_bytes() == earlier


def test_a_replaced_file_keeps_its_permissions_and_its_links(model, path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    fenlei.save(model, link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["positive_", "estimate_"])
def test_a_search_s_results_must_be_fit_to_show(name, tmp_path):
    search = small_model(fenlei.AutoClassifier)  # of three classes, so none is positive
    setattr(search, name, {"positive_": 0, "estimate_": {"x": search.estimate_["accuracy"]}}[name])
    fenlei.save(search, tmp_path / "model")
    assert "damaged" in refusal(tmp_path / "model")


def test_a_scale_that_is_no_number_cannot_lead_a_search_out_of_its_tree(tmp_path):
    neighbours = CASES["KNeighborsClassifier-learned"].fit()
    neighbours.electorate_.space.projection.recipe.scales[1] = np.nan
    fenlei.save(neighbours, tmp_path / "model")
    with pytest.raises(ValueError, match=r"rescale the columns$"):
        fenlei.load(tmp_path / "model").predict(small_table()[0])


@pytest.mark.parametrize("scheme", ["multinomial", "ovr"])
@pytest.mark.parametrize("change", [{"deviance": None}, {"errors": np.ones((3, 3))}], ids=["deviance", "errors"])
def test_what_a_summary_reads_is_checked(scheme, change, tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    linear = fenlei.LogisticRegression(alpha=0, multi_class=scheme).fit(X, np.arange(60) % 3)
    fenlei.save(linear, tmp_path / "model")
    assert str(fenlei.load(tmp_path / "model").summary()) == str(linear.summary())
    vars(linear.inference_[0]).update(change)
    fenlei.save(linear, tmp_path / "model")
    assert "damaged" in refusal(tmp_path / "model")


@pytest.mark.parametrize("collect", [lambda names: names, set])
def test_columns_named_by_a_frame_s_own_index(collect, tmp_path):
    table, y = small_table()
    X = table.select("visits", "amount").to_pandas()
    fenlei.save(fenlei.NaiveBayesClassifier(categorical_features=collect(X.columns[:1])).fit(X, y), tmp_path / "model")
    assert fenlei.load(tmp_path / "model").categorical_features == ["visits"]


def test_a_pipe_is_written_to():
    reading, writing = os.pipe()
    with write_whole(f"/dev/fd/{writing}") as file:
        file.write(b"rows")
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        assert pipe.read() == b"rows"


@pytest.mark.parametrize("last", [0, -(2**31)])
def test_a_sparse_matrix_s_bounds_must_rise(last, tmp_path):
    machine = CASES["SVC-probability"].fit()
    machine.expansion_.coefficients.indptr[-1] = last
    fenlei.save(machine, tmp_path / "model")
    assert "invalid sparse matrix" in refusal(tmp_path / "model")


@pytest.mark.parametrize("values", [[-0.0, 1.0], [0.0, -1.0], [np.nan, -0.0], [True], [2**63 + 1]])
def test_an_array_comes_back_bit_for_bit(values):
    writer = Writer()
    node = writer.write(np.array(values), "array")
    assert Reader(writer.tensors()).read(node).tobytes() == np.array(values).tobytes()
