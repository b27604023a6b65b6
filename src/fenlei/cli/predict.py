"""`fenlei predict`."""

from fenlei.cli.options import Cluster, Data, Encoding, Formats, Header, Model, Out, Sheet
lazy from fenlei.cli import display
lazy from fenlei.cli.files import DataFile, checked_destination, file_notes, write_frames
lazy from fenlei.selection.prediction import Predictor
lazy from fenlei.storage.model_file import load


def predict(
    model_path: Model,
    data: Data,
    out: Out = None,
    cluster: Cluster = None,
    formats: Formats = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Write each row's prediction and each class's probability."""
    source = DataFile(data, formats or [], sheet, encoding, header)
    out = checked_destination(out, model_path, source.path)
    model = load(model_path)
    predictor = Predictor(model)
    with file_notes() as notes:
        write_frames(predictor.predict(source.batches(model), cluster), out)
    display.print_notes(notes + predictor.findings())
