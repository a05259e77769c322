import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def test_a_replayed_function_takes_new_inputs_and_fewer_rows():
    from stavos.networks.replay import Replayed

    rows = torch.arange(12.0, device="cuda").reshape(4, 3)
    replayed = Replayed(lambda one: [one.sum(1)], [0 * rows])
    assert replayed(rows)[0].tolist() == [3, 12, 21, 30]
    assert replayed(rows[2:])[0][:2].tolist() == [21, 30]


def test_replayed_training_ends_as_eager_training_does(tmp_path):
    from stavos.training.loop import Schedule, fit

    def draw(rng, _):
        return {"x": torch.from_numpy(rng.standard_normal((4, 8, 6, 6), np.float32))}

    def trained(replayed):
        torch.manual_seed(0)
        network, saved = torch.nn.Conv2d(8, 8, 3, padding=1), tmp_path / str(replayed)

        def loss(batch):
            return (network(batch["x"]) - batch["x"]).square().mean()

        fit(network, draw, loss, Schedule(80, 0.1, muon=True), saved, replayed=replayed)
        assert loss(draw(np.random.default_rng(0), 0)) < 0.1
        return network.weight.detach().numpy()

    assert trained(True) == pytest.approx(trained(False), abs=0.02)


@pytest.mark.parametrize("kind", ["compact-2", "paper"])
def test_each_network_trains_on_the_gpu(tmp_path, kind):
    from stavos.networks.checkpoints import NETWORKS
    from stavos.training.clips import Recipe
    from stavos.training.loop import Schedule
    from stavos.training.segmenter import train_segmenter

    network = NETWORKS[kind]()
    before = network.matcher.project.weight.detach().clone()
    train_segmenter(network, [], Recipe(frames=3), Schedule(3, 1e-3), tmp_path / "checkpoint")
    assert 0 < (network.matcher.project.weight - before).abs().max() < 0.01
