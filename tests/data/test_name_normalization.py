"""Labels and ids after a spreadsheet, or a slip of the hand."""

import pytest

from seqwright.data import DataFile, Layout
from seqwright.data.name_normalization import Labels, note_lookalikes
from seqwright.findings import Findings
from tests.toys import write_lines


def test_a_resaved_label_is_found_where_only_one_fits():
    labels = Labels(["007", "0.50", "True", "10", "02", "002", "odd"])
    typed = ["7", "7.0", "0.5", "TRUE", "10.0", "002", "2", "100", "-7", "ODD"]
    assert list(map(labels.find, typed)) == [0, 0, 1, 2, 3, 5, -1, -1, -1, -1]


@pytest.mark.parametrize(
    ("labels", "lines"),
    [
        (["odd", "odd", "ODD"], [4]),
        (["odd.", "odd", "odd"], [2]),
        (["odd", "odd", "\uff4f\uff44\uff44"], [4]),
        (["007", "7", "007"], [3]),
        (["1", "1.0", "10"], []),
        (["café", "cafe\u0301", " café "], []),
        (["a", "A", "."], []),
    ],
)
def test_labels_that_look_alike_but_stay_apart_are_noted(tmp_path, labels, lines):
    file = DataFile(write_lines(tmp_path / "t", ["label,x", *(f"{label},1" for label in labels)]), Layout())
    note_lookalikes(file.table.column("label").texts(), file.table.places, findings := Findings())
    assert [(each.code, each.line) for each in findings] == [("similar-labels", line) for line in lines]


def test_ids_that_a_spreadsheet_has_rounded_get_a_warning(tmp_path):
    path = write_lines(tmp_path / "t", ["id,x", "12,1", "1.23457E+15,1", "1.23457E+15,2"])
    DataFile(path, Layout(group_by="id")).check_sequences(findings := Findings())
    assert [(each.severity, each.code, each.line) for each in findings] == [("warning", "lost-precision", 3)]
