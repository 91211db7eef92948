"""Time `scan` on chains of nodes, to show that its time is linear in the size of the graph."""

import time

import onnx
from onnx import helper

import qpool_viz as qv

SIZES = (1_000, 3_000, 10_000)


def chain(count: int, every: int) -> onnx.ModelProto:
    """Make a chain of Relu nodes in which every `every`th node is a pool, with all value_info."""
    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    values = [helper.make_tensor_value_info(f"v{i}", 1, (1, 8, 14, 14)) for i in range(count + 1)]
    nodes = [
        helper.make_node("Relu", [f"v{i}"], [f"v{i + 1}"])
        if i % every
        else helper.make_node("AveragePool", [f"v{i}"], [f"v{i + 1}"], **window)
        for i in range(count)
    ]
    graph = helper.make_graph(nodes, "chain", values[:1], values[-1:], value_info=values[1:-1])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)])


def seconds(model: onnx.ModelProto) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        qv.scan(model)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    print("| Pools | " + " | ".join(f"{size:,} nodes" for size in SIZES) + " | Last ÷ first |")
    print("| --- |" + " ---: |" * (len(SIZES) + 1))
    for every, words in ((10, "one node in ten"), (1, "every node")):
        times = [seconds(chain(size, every)) for size in SIZES]
        cells = " | ".join(f"{each:.2f} s" for each in times)
        print(f"| {words} | {cells} | {times[-1] / times[0]:.1f} |")


if __name__ == "__main__":
    main()
