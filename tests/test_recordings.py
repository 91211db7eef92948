import pytest
from recordings import (
    RECORDED,
    REPORTS,
    arguments,
    has_plain_output,
    mismatch,
    recorded_output,
    rows_of,
)

import qpool_viz as qv


def test_no_recording_is_missing():
    assert sum(len(rows_of(name)) for name in RECORDED) == 5493
    assert len(REPORTS) == 16


@pytest.mark.parametrize("name", RECORDED)
def test_dialect_matches_its_recordings(name):
    assert {row["id"]: why for row in rows_of(name) if (why := mismatch(row))} == {}


@pytest.mark.parametrize("name", REPORTS)
def test_dialect_matches_the_report(name):
    assert mismatch(REPORTS[name]) is None


@pytest.mark.parametrize("name", RECORDED)
def test_output_shape_matches_the_recordings(name):
    for row in filter(has_plain_output, rows_of(name)):
        x, pool, *_ = arguments(row)
        shape = qv.output_shape(x.shape, pool, dialect=row["dialect"], layout=row["layout"])
        assert shape == recorded_output(row).shape, row["id"]
