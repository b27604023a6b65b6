import pytest

import fenlei
from fenlei.cli.main import main

pytestmark = pytest.mark.whole_program


def test_predict_gives_the_same_on_a_cluster(client, table, folder, tmp_path, capsys):
    def predict(*options):
        with pytest.raises(SystemExit, match="0"):
            main(["predict", str(tmp_path / "model"), str(folder), *options])
        return capsys.readouterr()

    known = table[::40]
    model = fenlei.GradientBoostingClassifier(n_estimators=5).fit(known.drop("grade"), known["grade"])
    fenlei.save(model, tmp_path / "model")
    predict()  # which may announce that it compiles
    here = predict()
    assert here.out.count("\n") == table.height + 1
    assert "'shop' hold a category not seen" in here.err
    there = predict("--cluster", client.scheduler.address)
    assert there.out == here.out
    assert here.err in there.err
