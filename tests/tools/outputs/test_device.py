"""A kernel in C, run through the header, the harness and `qpool-viz check`."""

import gzip
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from recordings import DATA, mismatch

from qpool_viz.cli import main

OPTIONS = ["--dtype", "int8", "--layout", "NHWC"]
OLD_VECTORS = DATA / "vectors-format-1.jsonl"
BUGS = (
    re.search(r"enum \{(.*?)\}", (DATA / "kernel.c").read_text(), re.S)[1].replace(",", " ").split()
)
CAUSES = {
    "CODE_ZERO_PADDING": "fills padding with code 0",
    "OVERHANG_COUNTED": "counts overhang like padding",
    "FULL_KERNEL": "always divides by the full kernel size",
    "C_DIVISION": "(sum + n / 2) / n",
    "UNSIGNED_READ": "reads the signed int8 codes as unsigned",
    "BOUNDS_TEST": "off by one, and takes the first column for padding",
    "TAIL_CHANNELS": "tail channels after the last whole group of 4",
    "EDGE_PADDING": "replicating the edge",
    "END_PADDING": "but not the padding after it",
    "NO_OUTPUT_ZERO_POINT": "the output zero point is 0,",
    "DIVIDES_EACH": "divides each sample before the sum, rounding toward zero",
    "LAST_WINDOW_KEPT": "keeps a last ceil window",
    "READS_PAST_END": "reads one column past",
    "CHANNELS_FIRST": "reads the input as NCHW",
    "NARROW_CLAMP": "codes are clamped from below at -127",
}


def compile_c(source, folder):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror", f"-I{folder}"]
    subprocess.run(["cc", *flags, source, "-o", folder / "kernel", "-lm"], check=True)


def run_c(folder, *arguments):
    printed = subprocess.run([folder / "kernel", *arguments], capture_output=True, check=True)
    (folder / "results.txt").write_bytes(printed.stdout)
    return folder / "results.txt"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("device")
    assert main(["vectors", *OPTIONS, "--format", "c", "-o", str(folder / "vectors.h")]) == 0
    assert main(["vectors", *OPTIONS, "-o", str(folder / "vectors.jsonl")]) == 0
    compile_c(DATA / "kernel.c", folder)
    return folder


@pytest.fixture
def check(capsys):
    def run(*arguments):
        status = main(["check", *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("vectors", ["vectors.h", "vectors.jsonl"])
def test_the_sound_kernel_passes(folder, check, vectors):
    status, report = check(folder / vectors, run_c(folder))
    assert status == 0
    passed = r"Passed: 7\d\d cases run, 0 skipped.\nNot tested: clip.\n"
    assert re.fullmatch(passed + r"Largest case: 9,248 samples.*\n", report)


@pytest.mark.parametrize(
    ("bug", "index"), [("WRITES_PAST_END", r"\d+"), ("WRITES_BEFORE_START", -1)]
)
def test_a_write_outside_the_output_fails(folder, check, bug, index):
    status, report = check(folder / "vectors.h", run_c(folder, str(BUGS.index(bug))))
    assert status == 1
    assert re.search(f"the kernel wrote outside its output, at index {index}", report)
    assert "layout" not in report


def test_the_header_stays_small(folder):
    assert (folder / "vectors.h").stat().st_size < 390_000


def stored(name, folder):
    """Unpack a file that release d4aa4a5 wrote. Never write these again."""
    (folder / name).write_bytes(gzip.decompress((DATA / "stored" / f"{name}.gz").read_bytes()))
    return folder / name


@pytest.mark.parametrize("name", ["int8-nhwc", "max-litert", "adaptive-float32"])
def test_a_stored_header_and_its_log_are_judged(name, tmp_path, check):
    status, report = check(stored(f"{name}.h", tmp_path), stored(f"{name}.txt", tmp_path))
    assert status == 0, report


def test_a_stored_header_still_finds_a_bug(tmp_path, check):
    header = stored("int8-nhwc.h", tmp_path).rename(tmp_path / "vectors.h")
    compile_c(DATA / "kernel.c", tmp_path)
    status, report = check(header, run_c(tmp_path, str(BUGS.index("CODE_ZERO_PADDING"))))
    assert status == 1
    assert "of 638 cases run" in report
    assert CAUSES["CODE_ZERO_PADDING"] in report


def test_a_header_may_be_formatted_but_not_edited(folder, tmp_path, check):
    text, header = (folder / "vectors.h").read_text(), tmp_path / "vectors.h"
    header.write_text(text.replace("}, {", " },\r\n\t{ ").replace("[] = {", "[] =\n{"))
    assert check(header, run_c(folder))[0] == 0
    for edited in (text.replace("0.25f", "0.5f", 1), text[:9000], text[:-9000]):
        header.write_text(edited)
        status, message = check(header, run_c(folder))
        assert status == 2
        assert "was edited or cut off" in message


@pytest.mark.parametrize("bug", CAUSES)
def test_a_planted_bug_is_named(folder, check, bug):
    status, report = check(folder / "vectors.h", run_c(folder, str(BUGS.index(bug))))
    assert status == 1
    assert re.search(f"^Cause: .*{re.escape(CAUSES[bug])}", report, re.M), report
    assert "second bug" not in report, report


def test_a_q31_kernel_passes_with_a_tolerance(folder, check):
    results = run_c(folder, str(BUGS.index("Q31")))
    status, report = check(folder / "vectors.h", results, "--tolerance", 1)
    assert status == 0
    assert re.search(r"off, by at most 1 code: [1-9][\d,]* too high", report)


ECHO = """#include "vectors.h"
static int echo(qpool_layer *layer, const qpool_value *input, qpool_value *output) {
    static int index;
    long count = (long)layer->batch * layer->channels;
    for (int axis = 0; axis < QPOOL_RANK; axis++) count *= layer->output_size[axis];
    for (long i = 0; i < count; i++) output[i] = qpool_expected(index)[i];
    (void)input;
    return index++ ? QPOOL_DONE : QPOOL_SKIPPED;
}
int main(void) { qpool_run(echo); return 0; }
"""


@pytest.mark.parametrize(
    "options",
    [
        "--dtype float32 --rank 1",
        "--dtype float64 --kind max --rank 1 --layout W",
        "--dtype int16 --kind adaptive --rank 3 --layout NDHWC",
    ],
)
def test_every_type_and_kind_survives_the_round_trip(options, tmp_path, check):
    main(["vectors", *options.split(), "--format", "c", "-o", str(tmp_path / "vectors.h")])
    (tmp_path / "echo.c").write_text(ECHO)
    compile_c(tmp_path / "echo.c", tmp_path)
    status, report = check(tmp_path / "vectors.h", run_c(tmp_path))
    assert status == 0
    assert " 1 skipped.\n" in report


@pytest.mark.parametrize("kind", ["max", "adaptive"])
def test_vectors_of_the_other_kinds_are_rows_that_the_library_matches(kind, capsys):
    assert main(["vectors", "--kind", kind, "--dtype", "float32"]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert {row["kind"] for row in rows} == {kind}
    assert [row["id"] for row in rows if mismatch(row)] == []


def clean_log():
    rows = map(json.loads, OLD_VECTORS.read_text().splitlines())
    return "".join(f"{row['id']} {np.ravel(row['output']).tolist()}\n" for row in rows)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda log: log,
        lambda log: log.replace("\n", "\r\n\r\n"),
        lambda log: log.replace("\n", "\r"),
        lambda log: "\ufeff\0*** Booting v3.5 [0, 1] ***\n" + log + "\nuart:~$ ",
        lambda log: re.sub("(?m)^(.+)$", "[00:01.250] \x1b[32m\\1\x1b[0m", log),
        lambda log: log.replace(",", ""),
        lambda log: log + log,
    ],
)
def test_a_serial_log_reads_as_a_clean_one(spoil, tmp_path, check):
    (tmp_path / "log").write_bytes(spoil(clean_log()).encode())
    status, report = check(OLD_VECTORS, tmp_path / "log")
    assert status == 0
    assert report.startswith("Passed: 16 cases run, 0 skipped.\n")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda log: log[:-3], "line 16: after"),
        (lambda log: log.replace("84, ", "84,\n", 1), "line 1: after"),
        (lambda log: log.replace("84, ", "", 1), "line 1: uint8-2d-0000 has 2 values"),
        (lambda log: log.replace("84", "8?", 1), "line 1: '8?' is not a code"),
        (lambda log: log.replace("84", "-84", 1), "line 1: -84 is no uint8 code"),
        (lambda log: log + log.replace("84", "85", 1), "line 17: uint8-2d-0000 has another"),
        (lambda log: log.split("\n", 1)[1], "no result for 1 of 16 cases"),
        (lambda log: log.replace("uint8", "int8"), "line 1: the vectors have no case"),
        (lambda log: "qpool-viz vectors 0123abcd\n" + log, "line 1: the device ran other"),
        (lambda log: re.sub(r"\[.*", "skipped", log), "skipped all 16"),
        (lambda log: "", "holds no results"),
    ],
)
def test_a_damaged_log_is_never_judged(spoil, words, tmp_path, check):
    (tmp_path / "log").write_text(spoil(clean_log()))
    status, message = check(OLD_VECTORS, tmp_path / "log")
    assert status == 2
    assert words in message


def test_swapped_files_get_a_message(tmp_path, check):
    (tmp_path / "log").write_text(clean_log())
    status, message = check(tmp_path / "log", OLD_VECTORS)
    assert status == 2
    assert "the results come second" in message
