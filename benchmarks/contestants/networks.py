"""The workloads' models and losses, written once for PyTorch and JAX.

`nn` supplies one framework's layers, each of which takes the next weights in Keras's order.
Losses start from logits, as is usual and fastest there.
"""

from typing import Any


def _two_layers(nn: Any, x: Any, y: Any) -> Any:
    x = nn.relu(nn.dense(nn.relu(nn.dense(nn.flatten(x)))))
    return nn.cross_entropy(nn.dense(x), y)


def _cnn(nn: Any, x: Any, y: Any) -> Any:
    x = nn.relu(nn.conv(x, same=False, bias=True))
    x = nn.relu(nn.max_pool(nn.conv(x, same=False, bias=True), 2))
    x = nn.relu(nn.dense(nn.flatten(nn.dropout(x, 0.25))))
    return nn.cross_entropy(nn.dense(nn.dropout(x, 0.5)), y)


def _autoencoder(nn: Any, x: Any, y: Any) -> Any:
    for layer in range(8):
        x = nn.dense(x) if layer == 3 else nn.sigmoid(nn.dense(x))
    return nn.squared_error(x, y)


def _shakespeare(nn: Any, x: Any, y: Any) -> Any:
    return nn.cross_entropy(nn.dense(nn.hold_last(nn.lstm(nn.lstm(nn.embed(x))), x)), y)


def _word(nn: Any, x: Any, y: Any) -> Any:
    return nn.cross_entropy(nn.dense(nn.hold_last(nn.dense(nn.lstm(nn.embed(x))), x)), y)


def _tag(nn: Any, x: Any, y: Any) -> Any:
    return nn.binary_cross_entropy(nn.dense(x), y) * len(y)


def _resnet(nn: Any, x: Any, y: Any) -> Any:
    def activate(x: Any) -> Any:
        return nn.relu(nn.group_norm(x))

    x = nn.max_pool(activate(nn.conv(x, stride=2)), 3)
    for block in range(8):
        residual = activate(nn.conv(activate(x) if block else x))
        if block in (2, 4, 6):
            x = nn.group_norm(nn.conv(x))
        x = x + nn.conv(residual)
    return nn.cross_entropy(nn.dense(nn.global_average(activate(x))), y)


LOSSES = {
    "2nn": _two_layers,
    "cnn": _cnn,
    "autoencoder": _autoencoder,
    "shakespeare": _shakespeare,
    "word": _word,
    "tag": _tag,
    "resnet": _resnet,
}
