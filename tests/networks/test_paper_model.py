import zlib

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from stavos.errors import InputError
from stavos.heart.observation import Crop
from stavos.heart.tracking import propagate
from stavos.imaging.geometry import signed_distance
from stavos.networks.checkpoints import load_stavos
from stavos.networks.loading import load_model


def drawn_tensor(key, shape):
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if key in ("vos.encoder.mean", "vos.encoder.std"):
        values = [0.485, 0.456, 0.406] if key.endswith("mean") else [0.229, 0.224, 0.225]
        return torch.tensor(values).reshape(shape)
    z = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    if len(shape) > 1:
        z *= np.sqrt(2 / np.prod(shape[1:])) * (0.25 if key.endswith("deconv.weight") else 1)
    else:
        z = 1 + 0.05 * z if key.endswith(("weight", "running_var")) else 0.1 * z
    return torch.from_numpy(z).float()


@pytest.fixture(scope="module")
def checkpoint(data, tmp_path_factory):
    tensors = {}
    for line in (data / "published" / "checkpoint_keys.tsv").read_text().splitlines():
        key, _, shape = line.partition("\t")
        tensors[key] = drawn_tensor(key, [int(size) for size in shape.split("x") if size])
    path = tmp_path_factory.mktemp("authors") / "best.pth"
    torch.save(tensors, path)
    return path


def test_parity_with_the_authors_network(data, checkpoint):
    expected, network = np.load(data / "published" / "parity.npz"), load_stavos(checkpoint)
    assert sum(one.numel() for one in network.parameters()) == pytest.approx(15.1e6, rel=0.01)
    seen = []
    network.matcher.register_forward_hook(lambda _, __, scores: seen.append(scores))
    network.stage3.register_forward_hook(lambda _, __, logits: seen.append(logits))
    distance = torch.from_numpy(signed_distance(expected["guide"]))[None, None]
    with torch.no_grad():
        guide, *later = (network.encode(torch.from_numpy(one[None])) for one in expected["frames"])
        state = network.start(guide, distance)
        for features in later:
            _, state = network.step(features, guide, distance, state)
    assert np.abs(torch.cat(seen[::2]).numpy() - expected["match_scores"]).max() < 1e-3
    assert np.abs(torch.cat(seen[1::2]).numpy() - expected["logits"]).max() < 1e-3


def test_both_directions_start_from_the_guide(data, checkpoint):
    expected = np.load(data / "published" / "parity.npz")
    frames = expected["frames"][[3, 2, 1, 0, 1, 2, 3]]
    (tracking,) = propagate(load_model(str(checkpoint)), [Crop(frames, 3, 255 * expected["guide"])])
    belief = 255 * torch.from_numpy(expected["logits"]).softmax(1)[:, 1].numpy()
    assert np.abs(tracking.masks[4:] - belief).max() < 1
    assert np.abs(tracking.masks[2::-1] - belief).max() < 1


def test_analyze_runs_it(run, checkpoint, small, tmp_path):
    import tifffile

    tifffile.imwrite(tmp_path / "s.tif", small.frames[:3], photometric="rgb")
    tifffile.imwrite(tmp_path / "s_1_mask.tif", small.masks[1].astype(np.uint8))
    options = "--fps", 15, "--guide", tmp_path / "s_1_mask.tif", "--model", checkpoint
    assert run("analyze", tmp_path / "s.tif", "--out", tmp_path / "out", *options)[0] == 0
    assert (tifffile.imread(tmp_path / "out" / "masks.tif")[1] > 0).sum() == pytest.approx(
        small.masks[1].sum(), rel=0.03
    )


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"vos.x": Trap()}, tmp_path / "bad.pth")
    with pytest.raises(InputError, match="tensors only"):
        load_stavos(tmp_path / "bad.pth")
    assert not (tmp_path / "ran").exists()
