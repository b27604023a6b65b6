"""`fenlei show`."""

from fenlei.cli.options import AsJson, Model
lazy from fenlei.cli import display
lazy from fenlei.selection.description import describe
lazy from fenlei.storage.model_file import FORMAT_VERSION, load


def show(model_path: Model, as_json: AsJson = False) -> None:
    """Say what a model file holds."""
    description = describe(load(model_path)) | {"file": str(model_path), "format_version": FORMAT_VERSION}
    display.print_json(description) if as_json else display.print_model(description)
