"""Networks to ONNX and back. torch's exporter needs another package, and stamps paths into its files."""

from typing import Any, TypeVar

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import fx, nn

from thermoseg.segmentation.training.networks import Network

N = TypeVar("N", bound=Network)


def to_onnx(network: Network) -> bytes:
    """Return the bytes of an ONNX file that holds the network.

    Each weight keeps its name in torch, so that training can go on from the file.
    """
    weights = {name: value for name, value in network.state_dict().items() if value.is_floating_point()}
    nodes = []
    for node in fx.symbolic_trace(network).graph.nodes:
        inputs, output = [source.name for source in node.all_input_nodes], [f"{node.name}_out"]
        inputs = [name if name == "picture" else f"{name}_out" for name in inputs]
        if node.op == "call_module":
            kind, attributes = _describe(network.get_submodule(str(node.target)))
            inputs += [name for name in weights if name.rpartition(".")[0] == node.target]
            if kind == "Resize":
                inputs += ["", "twice"]
            nodes.append(helper.make_node(kind, inputs, output, **attributes))
        elif node.op == "call_function":
            nodes.append(helper.make_node("Add", inputs, output))
        elif node.op == "output":
            named = zip(inputs, network.OUTPUTS, strict=True)
            nodes += [helper.make_node("Identity", [source], [name]) for source, name in named]
    weights["twice"] = torch.tensor([1.0, 1.0, 2.0, 2.0])
    graph = helper.make_graph(
        nodes,
        type(network).__name__,
        [helper.make_tensor_value_info("picture", TensorProto.FLOAT, ["n", 1, "y", "x"])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4) for name in network.OUTPUTS],
        [numpy_helper.from_array(value.numpy(force=True), name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def from_onnx(kind: type[N], content: bytes) -> N:
    """Return a network of the class `kind`, with the weights in the ONNX file `content`.

    The file may hold a smaller network of the same design. What it lacks keeps its random start.
    """
    saved = {
        each.name: numpy_helper.to_array(each) for each in onnx.load_from_string(content).graph.initializer
    }
    with torch.random.fork_rng(
        devices=[]
    ):  # the first weights are random, and the caller's generator is not ours
        network = kind()
    for name, value in network.state_dict().items():
        if name in saved:
            value[: len(saved[name])] = torch.tensor(saved[name])
    return network


def _describe(layer: nn.Module) -> tuple[str, dict[str, Any]]:
    """The layer's ONNX operator and its attributes."""
    match layer:
        case nn.Conv2d():
            return "Conv", {
                "kernel_shape": layer.kernel_size,
                "strides": layer.stride,
                "pads": 2 * layer.padding,
            }
        case nn.BatchNorm2d():
            return "BatchNormalization", {"epsilon": layer.eps}
        case nn.ReLU():
            return "Relu", {}
        case nn.Upsample():
            return "Resize", {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        case nn.PixelShuffle():
            return "DepthToSpace", {"blocksize": 2, "mode": "CRD"}
    raise NotImplementedError(layer)
