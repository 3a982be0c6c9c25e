"""The U-Net, and its translation to ONNX."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from onnx import TensorProto, helper, numpy_helper
from torch import fx, nn


def _convolve(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Network(nn.Module):
    """A grey picture in, each pixel's log-odds of being face out.

    The first layer halves the picture and the last predicts 2x2 pixels, so no layer pays for full size.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_convolve(a, b, 4 if a == 1 else 3, stride=2), _convolve(b, b))
            for a, b in pairwise([1, *widths])
        )
        self.bottom = _convolve(widths[-1], widths[-1])
        rising = list(pairwise(widths[::-1]))
        self.up = nn.ModuleList(
            nn.Sequential(_convolve(a, b, 1), nn.Upsample(scale_factor=2)) for a, b in rising
        )
        self.join = nn.ModuleList(_convolve(b, b) for _, b in rising)
        last = nn.Conv2d(widths[0], 4, 1)
        last.bias = nn.Parameter(torch.full((4,), -2.0))  # most pixels are not face
        self.head = nn.Sequential(last, nn.PixelShuffle(2))

    def forward(self, picture: torch.Tensor) -> torch.Tensor:
        levels = [picture]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = self.bottom(levels.pop())
        for up, join in zip(self.up, self.join, strict=True):
            features = join(up(features) + levels.pop())
        logits: torch.Tensor = self.head(features)
        return logits


def to_onnx(network: Network) -> bytes:
    """Write the few kinds of layer directly: torch's exporter needs another package and stamps in paths."""
    nodes = []
    weights: list[TensorProto] = []
    for node in fx.symbolic_trace(network).graph.nodes:
        inputs = [source.name for source in node.all_input_nodes]
        if node.op == "call_module":
            kind, constants, attributes = _describe(network.get_submodule(str(node.target)))
            for constant in constants:
                inputs.append("" if constant is None else f"weight{len(weights)}")
                if constant is not None:
                    weights.append(numpy_helper.from_array(constant.numpy(force=True), inputs[-1]))
            nodes.append(helper.make_node(kind, inputs, [node.name], **attributes))
        elif node.op == "call_function":
            nodes.append(helper.make_node("Add", inputs, [node.name]))
        elif node.op == "output":
            nodes.append(helper.make_node("Identity", inputs, ["logits"]))
    picture, logits = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 1, "y", "x"])
        for name in ("picture", "logits")
    )
    graph = helper.make_graph(nodes, "unet", [picture], [logits], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def _describe(layer: nn.Module) -> tuple[str, list[torch.Tensor | None], dict[str, Any]]:
    """The layer's ONNX operator, its constant inputs and its attributes."""
    match layer:
        case nn.Conv2d():
            shape = {"kernel_shape": layer.kernel_size, "strides": layer.stride, "pads": 2 * layer.padding}
            return "Conv", [layer.weight] if layer.bias is None else [layer.weight, layer.bias], shape
        case nn.BatchNorm2d():
            constants = [layer.weight, layer.bias, layer.running_mean, layer.running_var]
            return "BatchNormalization", constants, {"epsilon": layer.eps}
        case nn.ReLU():
            return "Relu", [], {}
        case nn.Upsample():
            nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            return "Resize", [None, torch.tensor([1.0, 1.0, 2.0, 2.0])], nearest
        case nn.PixelShuffle():
            return "DepthToSpace", [], {"blocksize": 2, "mode": "CRD"}
    raise NotImplementedError(layer)
