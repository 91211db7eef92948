import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from recordings import mismatch

from qpool_viz.cli import main

COURSE = Path(__file__).parents[2] / "notebooks"


def test_lab_copies_the_course_and_keeps_edits(tmp_path, capsys):
    folder = tmp_path / "my course"
    assert main(["lab", str(folder), "--copy-only"]) == 0
    (folder / "110-tour.ipynb").write_text("my edits")
    (folder / "index.ipynb").unlink()
    assert main(["lab", str(folder), "--copy-only"]) == 0
    assert (folder / "110-tour.ipynb").read_text() == "my edits"
    assert len(list(folder.glob("*.ipynb"))) == len(list(COURSE.glob("*.ipynb"))) >= 16
    assert "Copied 1 notebooks" in capsys.readouterr().out


def test_lab_adds_only_new_lessons_to_a_folder_with_the_earlier_numbers(tmp_path, capsys):
    earlier = {"01-tour.ipynb": "mine", "03-padding.ipynb": "edited", "index.ipynb": "old"}
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)
    for _ in range(2):
        assert main(["lab", str(tmp_path), "--copy-only"]) == 0
        assert {name: (tmp_path / name).read_text() for name in earlier} == earlier
        assert len(list(tmp_path.iterdir())) == len(list(COURSE.glob("*.ipynb")))
    assert capsys.readouterr().out.count("Added: 120-windows.ipynb") == 1
    (tmp_path / "index.ipynb").unlink()
    main(["lab", str(tmp_path), "--copy-only"])
    text = "".join(path.read_text(encoding="utf-8") for path in tmp_path.iterdir())
    assert set(re.findall(r"\]\(([\w-]+\.ipynb)", text)) == {p.name for p in tmp_path.iterdir()}


@pytest.mark.parametrize(
    "words",
    [
        "--allow-root mine --ip 127.0.0.1 --ServerApp.base_url /a --port 8899",
        "--ip 127.0.0.1 --ServerApp.base_url=/a --port=8899 --allow-root mine",
    ],
)
def test_lab_passes_unknown_flags_on(words, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr("jupyterlab.labapp.main", started.extend)
    monkeypatch.chdir(tmp_path)
    assert main(["lab", *words.split()]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
    flags = {"--allow-root", "--ip=127.0.0.1", "--ServerApp.base_url=/a", "--port=8899"}
    assert flags <= set(started)


@pytest.mark.parametrize(
    "options",
    [[], ["--dtype", "float32", "--rank", "1"], ["--dialect", "litert", "--layout", "NHWC"]],
)
def test_vectors_are_rows_that_the_library_matches(options, capsys):
    assert main(["vectors", *options]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert len(rows) > 100
    assert {row["format"] for row in rows} == {1}
    assert [row["id"] for row in rows if mismatch(row)] == []


def test_saved_vectors_of_format_1_still_open():
    lines = (Path(__file__).parents[1] / "data" / "vectors-format-1.jsonl").read_text().splitlines()
    assert [mismatch(json.loads(line)) for line in lines] == [None] * 16


def test_vectors_never_overwrite_unasked(tmp_path, capsys):
    path = tmp_path / "vectors.jsonl"
    path.write_text("mine")
    assert main(["vectors", "-o", str(path)]) == 2
    assert path.read_text() == "mine"
    assert "--overwrite" in capsys.readouterr().err
    assert main(["vectors", "-o", str(path), "--overwrite"]) == 0
    assert path.read_text().startswith('{"format":1')


@pytest.fixture
def model(tmp_path):
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 9, opset_import: ["" : 19]>
    g (float[1, 1, H, W] x) => (float[?, ?, ?, ?] y) {
        y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],
                         ceil_mode = 1, count_include_pad = 1> (x) }"""
    onnx.save(pytest.importorskip("onnx.parser").parse_model(text), tmp_path / "model.onnx")
    return str(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ([], 1),
        (["--shape", "x=1,1,4,4"], 1),
        (["--shape", "x=1x1x5x5"], 0),
        (["--shape", "H=4", "--shape", "W=5"], 1),
        (["--shape", "x=1,1,4,4", "--runtimes", "pytorch,tvm"], 0),
        (["--shape", "x=1,1,4,4", "--runtimes", "pytorch", "openvino"], 1),
    ],
)
def test_scan_exits_with_1_when_runtimes_differ(model, options, status, capsys):
    assert main(["scan", model, "--json", *options]) == status
    assert json.loads(capsys.readouterr().out)["nodes"][0]["op"] == "AveragePool"


def test_a_name_that_the_terminal_cannot_encode(model, monkeypatch):
    onnx = pytest.importorskip("onnx")
    renamed = onnx.load(model)
    renamed.graph.node[0].name = "池化"
    onnx.save(renamed, model)
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["scan", model, "--shape", "x=1,1,5,5"]) == 0
    terminal.seek(0)
    assert r"\u6c60\u5316 (AveragePool)" in terminal.read()


def test_a_repeated_option_adds_to_the_runtimes(model, tmp_path, capsys):
    assert main(["scan", model, "--runtimes", "openvino", "--runtimes", "tvm"]) == 1
    targets = ["--targets", "openvino", "--targets", "tvm"]
    main(["fix", model, "-o", str(tmp_path / "fixed.onnx"), *targets])
    assert " openvino, tvm\n" in capsys.readouterr().out


def test_a_closed_pipe_is_no_all_clear(model):
    def status(*arguments):
        reader, writer = os.pipe()
        os.close(reader)
        code = "import sys, qpool_viz.cli; sys.exit(qpool_viz.cli.main())"
        with os.fdopen(writer, "w") as closed:
            return subprocess.run(
                [sys.executable, "-uc", code, *arguments], stdout=closed
            ).returncode

    assert status("scan", model) == 2
    assert status("vectors") == 0


def test_a_crash_does_not_exit_with_1(model, monkeypatch, capsys):
    monkeypatch.setattr("onnx.shape_inference.infer_shapes", lambda *_, **__: 1 / 0)
    assert main(["scan", model]) == 2
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        ["scan", __file__],
        ["scan", "missing.onnx"],
        ["vectors", "--dialect", "x"],
        ["lab", __file__],
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, capsys):
    assert main(arguments) == 2
    assert capsys.readouterr().err.count("\n") == 1
