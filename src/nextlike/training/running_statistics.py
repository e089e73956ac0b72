"""The buffers that a training step changes. They follow the weights into the moving average and across processes."""

from torch import Tensor, nn

from nextlike.layers.dice import Dice

_LAYERS = (Dice, nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


def list_running_statistics(module: nn.Module) -> list[Tensor]:
    """Return the buffers of every Dice and batch normalisation in `module`."""
    buffers: list[Tensor] = []
    for layer in module.modules():
        if isinstance(layer, _LAYERS):
            buffers += layer.buffers()
    return buffers
