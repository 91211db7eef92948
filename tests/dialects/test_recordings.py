import pytest
from recordings import (
    DATA,
    RECORDED,
    REPORTS,
    arguments,
    has_plain_output,
    mismatch,
    read_rows,
    recorded_output,
    rows_of,
)

import qpool_viz as qv
from qpool_viz._dialects.catalogue import CURRENT

FILES = sorted(DATA.rglob("*.jsonl.gz"))


def test_no_recording_is_missing():
    assert sum(len(rows_of(name)) for name in RECORDED) == 5493
    assert sum(len(read_rows(path)) for path in DATA.glob("recordings/*/*.gz")) == 2765
    assert len(REPORTS) == 16


@pytest.mark.parametrize("dialect", CURRENT, ids=lambda dialect: dialect.name)
def test_every_kind_that_a_dialect_covers_was_recorded(dialect):
    rows = read_rows(DATA / "corners" / "kinds" / f"{dialect.name}.jsonl.gz")
    answered = list(filter(has_plain_output, rows))
    assert {row.get("kind", "average") for row in answered} == set(dialect.kinds)
    assert any(row["pool"].get("clip") for row in answered)
    assert any("refused" in row for row in rows)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(DATA).as_posix())
def test_dialect_matches_its_recordings(path):
    rows = read_rows(path)
    assert rows
    assert {row["id"]: why for row in rows if (why := mismatch(row))} == {}


@pytest.mark.parametrize("name", REPORTS)
def test_dialect_matches_the_report(name):
    assert mismatch(REPORTS[name]) is None


def test_output_shape_matches_the_recordings():
    rows = [row for path in DATA.glob("recordings/**/*.gz") for row in read_rows(path)]
    answered = list(filter(has_plain_output, rows))
    assert len(answered) > 5000
    for row in answered:
        x, pool, *_ = arguments(row)
        shape = qv.output_shape(x.shape, pool, dialect=row["dialect"], layout=row["layout"])
        assert shape == recorded_output(row).shape, row["id"]
