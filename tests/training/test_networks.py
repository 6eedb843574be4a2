"""The methods that need PyTorch."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import carcensus
from carcensus.errors import InputError
from carcensus.training.techniques import TECHNIQUES
from carcensus.vision.convnets import ARCHITECTURES, Convnets
from carcensus.vision.detections import COLOURS
from carcensus.vision.pack import load_pack
from carcensus.vision.recogniser import Recogniser

pytest.importorskip("torch")
PLAIN = {"cropped": True, "without": TECHNIQUES}
EVEN = np.full((1, len(COLOURS)), 1 / len(COLOURS), np.float32)


@pytest.fixture(scope="module")
def paints(lot):
    return lot[lot.colour.isin(["red", "blue", "yellow"])][["path", "colour"]]


@pytest.fixture(scope="module")
def fused(paints, tmp_path_factory):
    """Both networks, trained on the colours of all but six cars."""
    table = tmp_path_factory.mktemp("fused") / "labels.csv"
    paints[6:].to_csv(table, index=False)
    return load_pack(
        carcensus.train(
            table, output=table.parent / "pack", method=list(ARCHITECTURES), steps=20, cropped=True
        ).output
    )


def colour_p(pack, paths, device="cpu"):
    networks = Convnets(pack, "colour", COLOURS, device=device, workers=1)
    return networks.revised(EVEN.repeat(len(paths), axis=0), [Image.open(path) for path in paths])


def test_each_network_learns_and_fusion_is_their_mean(fused, paints):
    alone = [colour_p(fused.with_part(f"{other}_colour", {}), paints.path[:6]) for other in ARCHITECTURES]
    for p in alone:
        assert np.array(COLOURS)[p.argmax(axis=1)].tolist() == paints.colour[:6].tolist()
    assert not np.allclose(*alone)
    assert colour_p(fused, paints.path[:6]) == pytest.approx(np.mean(alone, axis=0), abs=1e-6)


def test_openvino_and_pytorch_agree(fused, paints):
    assert colour_p(fused, paints.path[:3]) == pytest.approx(
        colour_p(fused, paints.path[:3], "torch-cpu"), abs=1e-4
    )


def test_the_encoder_joins_the_fusion_if_heads_are_trained_too(paints, as_table, tmp_path):
    training = carcensus.train(
        as_table(paints), output=tmp_path / "pack", method=["heads", "resnet"], steps=2, **PLAIN
    )
    pack, paths = load_pack(training.output), paints.path[:1]
    settings = pack.card["colour_networks"] | {"fuse_encoder": False}
    alone = colour_p(replace(pack, card={"colour_networks": settings}), paths)
    assert not np.allclose(alone, EVEN)
    assert colour_p(pack, paths) == pytest.approx((alone + EVEN) / 2)


def test_colours_that_the_networks_never_saw_keep_their_probability(fused, paints):
    p = colour_p(fused, paints.path[:1])[0]
    assert p[~np.isin(COLOURS, paints.colour)] == pytest.approx(1 / len(COLOURS))
    assert p.sum() == pytest.approx(1)


def test_stored_embeddings_cannot_stand_in_for_a_networks_pixels(fused):
    with pytest.raises(InputError, match="scan the pictures again"):
        Recogniser(model=fused).score(np.ones((1, 768)), [100])


def test_new_heads_are_not_overruled_by_old_networks(fused, paints, as_table, tmp_path):
    pack = carcensus.train(as_table(paints), output=tmp_path / "pack", model=fused.folder, **PLAIN).output
    assert not load_pack(pack).part("resnet_colour")


def test_a_stopped_run_resumes_and_ends_as_an_unbroken_one(paints, as_table, tmp_path, monkeypatch):
    from carcensus.training import descent

    options = {"method": "resnet", "steps": 4, "cropped": True}
    whole = carcensus.train(as_table(paints), output=tmp_path / "whole", **options).output
    steps = []

    def stop_at_the_second(message):
        steps.append(message)
        if len(steps) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(descent, "note", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        carcensus.train(as_table(paints), output=tmp_path / "stopped", **options)
    resumed = carcensus.train(as_table(paints), output=tmp_path / "stopped", **options).output
    assert len(steps) == 4
    assert load_pack(resumed).sha256 == load_pack(whole).sha256


def test_a_network_names_models_in_a_scan_and_in_identify(lot, as_table, tmp_path):
    two = lot[lot.label.str.contains("Transit|Mustang")][["path", "label"]]
    options = {"method": "inception", "only_labelled": True, "steps": 2}
    pack = carcensus.train(as_table(two), output=tmp_path / "pack", **options, **PLAIN).output
    recogniser, crop = Recogniser(model=pack), Image.open(two.path.iloc[0])
    assert sorted(recogniser.catalog.table.model) == ["Mustang", "Transit"]
    seen = recogniser.describe([crop, None], [np.sqrt(crop.width * crop.height)] * 2)
    networks = Convnets(recogniser.pack, "model", recogniser.catalog.table.class_id, device="cpu", workers=1)
    own = networks.revised(np.full((1, 2), 0.5, np.float32), [crop])[0]
    assert seen.top_p[0, :2] == pytest.approx(own[seen.top_classes[0, :2]], abs=1e-5)
    assert not seen.top_p[1].any()
    (car,) = carcensus.identify(two.path.iloc[0], cropped=True, model=pack, fleet="flat")[0].cars
    assert car.model.p / car.make.p == pytest.approx(own.max(), abs=1e-3)


def test_a_fine_tuned_encoder_is_best_only_until_it_is_distilled(lot, as_table, tmp_path, recogniser):
    table = as_table(lot.drop_duplicates("label")[:2][["path", "label"]])
    options = {"steps": 1, "device": "torch-cpu", **PLAIN}
    tuned = Recogniser(
        model=carcensus.train(table, output=tmp_path / "tuned", method="encoder", **options).output
    )
    assert tuned.quality == "best"
    assert tuned.space_id != recogniser.space_id
    assert tuned.pack.part("best_adapter")["encoder.layers.0.mlp.fc1.up"].any()
    with pytest.raises(InputError, match="use --quality best"):
        Recogniser(model=tuned.pack, quality="fast")
    carcensus.train(
        table, output=tmp_path / "both", model=tmp_path / "tuned", method="fast-encoder", **options
    )
    both = Recogniser(model=tmp_path / "both")
    assert (both.quality, both.space_id) == ("fast", tuned.space_id)


def test_the_light_detector_is_trained_and_calibrated_on_other_pictures(
    as_coco, tmp_path, recogniser, monkeypatch
):
    for module in ("boxes", "detector_fit"):
        monkeypatch.setattr(f"carcensus.training.{module}.MIN_BOXES", 3)
    options = {"method": "detector", "without": "location-prior", "steps": 1}
    pack = load_pack(carcensus.train(as_coco(slice(0, 4)), output=tmp_path / "pack", **options).output)
    name = "dense.output.weight"
    assert not np.array_equal(pack.part("detector")[name], recogniser.pack.part("detector").get(name))
    for quality in ("fast", "best"):
        assert sorted(pack.part(f"{quality}_detector_calibration")) == ["p_car", "scores"]
