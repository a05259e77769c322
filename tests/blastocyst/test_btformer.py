import itertools
import math

import pytest

torch = pytest.importorskip("torch")

from stavos.blastocyst.axial_free import AGGREGATIONS, POSITIONS, AxialFreeAttention, AxialFreeBlock
from stavos.blastocyst.btformer import BTFormer, Design, weighted_soft_jaccard

HEIGHT, WIDTH = 5, 7


def line_through(x, row, column, degrees):
    """Offsets and features along a line, written plainly."""
    if degrees == 0:
        return [(other - column, x[:, row, other]) for other in range(WIDTH)]
    if degrees == 90:
        return [(other - row, x[:, other, column]) for other in range(HEIGHT)]
    if degrees in (72, 108):
        return line_through_columns(x.transpose(1, 2), column, row, 90 - degrees)
    return line_through_columns(x, row, column, degrees)


def line_through_columns(x, row, column, degrees):
    points = []
    for other in range(x.shape[2]):
        y = round(row + (other - column) * math.tan(math.radians(degrees)), 9)
        if 0 <= y <= x.shape[1] - 1:
            low, high = math.floor(y), math.ceil(y)
            points.append((other - column, x[:, low, other].lerp(x[:, high, other], y - low)))
    return points


@pytest.mark.parametrize("degrees", [0, 90, 45, 135, 36, 72, 108])
@pytest.mark.parametrize("positions", POSITIONS)
@torch.no_grad()
def test_attention_equals_a_slow_reference(degrees, positions):
    torch.manual_seed(0)
    layer, x = (
        AxialFreeAttention(8, (HEIGHT, WIDTH), degrees, positions),
        torch.randn(8, HEIGHT, WIDTH),
    )
    to_query, to_key, to_value = layer.project.weight[..., 0, 0].split(layer.sizes)
    found = layer(x[None])[0]
    for row, column in itertools.product(range(HEIGHT), range(WIDTH)):
        query, scores, values = to_query @ x[:, row, column], [], []
        for offset, z in line_through(x, row, column, degrees):
            code = (
                torch.zeros(16)
                if positions == "none"
                else layer.positions(torch.tensor([offset]))[:, 0]
            )
            for_query, for_key, for_value = code.split(layer.sizes)
            key = to_key @ z
            scores.append((query * key + query * for_query + key * for_key).reshape(2, 2).sum(1))
            values.append((to_value @ z + for_value).reshape(2, 4))
        weights = (torch.stack(scores) / math.sqrt(2)).softmax(0)
        expected = (weights[..., None] * torch.stack(values)).sum(0).flatten()
        assert torch.allclose(found[:, row, column], expected, atol=1e-4)


@pytest.mark.parametrize("directions", range(1, 6))
def test_the_receptive_field_lies_along_each_direction(directions):
    torch.manual_seed(0)
    block = AxialFreeBlock(32, 32, (15, 15), directions, "sinusoidal", "soft").eval()
    x = torch.randn(1, 32, 15, 15, requires_grad=True)
    block(x)[0, :, 7, 7].sum().backward()
    reached = x.grad[0].abs().sum(0) > 1e-6
    y, x = torch.meshgrid(torch.arange(-7, 8), torch.arange(-7, 8), indexing="ij")
    angles = [math.pi * index / directions for index in range(directions)]
    away = torch.stack([(y * math.cos(one) - x * math.sin(one)).abs() for one in angles]).amin(0)
    assert reached[away < 0.45].all()
    assert not reached[away > 1].any()


@pytest.mark.parametrize(
    "change",
    [
        *({"aggregation": kind} for kind in AGGREGATIONS),
        *({"positions": kind} for kind in POSITIONS[1:]),
        {"directions": 1},
        {"directions": 5},
        {"deep_supervision": False},
    ],
    ids=str,
)
def test_every_parameter_gets_a_gradient(change):
    torch.manual_seed(0)
    network = BTFormer(Design(64, **change))
    labels = torch.randint(5, (2, 64, 64))
    sum(
        weighted_soft_jaccard(one, labels) for one in network(255 * torch.rand(2, 1, 64, 64))
    ).backward()
    assert [
        name for name, one in network.named_parameters() if one.grad is None or not one.grad.any()
    ] == []


def test_the_loss_weighs_the_two_worst_classes():
    labels = torch.arange(5).repeat_interleave(99).reshape(1, 1, -1)
    found = torch.where(labels == 4, 3, labels)
    logits = 100.0 * torch.nn.functional.one_hot(found, 5).permute(0, 3, 1, 2)
    worst, second = 1 - 1 / 100, 1 - 100 / 199
    assert weighted_soft_jaccard(logits, labels).item() == pytest.approx(2 * worst + 1.8 * second)
