"""A base model that forecasts gives its own package's figures untrained, and learns like any other forecast."""

import io

import numpy as np
import pandas as pd
import pytest
import torch

import seqwright
from seqwright.pretrained.hub import quietly
from tests.training.runs import log

LEVELS = [0.1, 0.3, 0.9]


def pipeline_of(folder):
    import chronos

    kind = chronos.Chronos2Pipeline if folder.name == "chronos-2" else chronos.ChronosBoltPipeline
    with quietly():
        return kind.from_pretrained(folder)


def sales(lengths=(30, 45, 38), seed=0):
    random = np.random.default_rng(seed)
    return pd.concat(
        pd.DataFrame({"shop": f"s{index}", "month": pd.date_range("2020-01-01", periods=rows, freq="MS")}).assign(
            price=random.normal(5, 1, rows),
            sold=10.0**index * (9 + np.sin(np.arange(rows) * np.pi / 6) + random.normal(0, 0.1, rows)),
        )
        for index, rows in enumerate(lengths)
    )


@pytest.mark.parametrize("name", ["bolt", "chronos-2"])
def test_untrained_it_gives_the_figures_of_its_own_package_in_any_batch(base, name):
    random = np.random.default_rng(0)
    series = [random.normal(100, 10, rows).astype(np.float32) for rows in (5, 18, 50)]  # the last is beyond its context
    series[1][7] = np.nan
    model = seqwright.load(base(name), overrides=["output.horizon=6", f"output.quantiles={LEVELS}"])
    for rows, found in zip(series, model.predict([each[:, None] for each in series]), strict=True):
        own = pipeline_of(base(name)).predict([torch.tensor(rows)], prediction_length=6)[0].reshape(9, 6).numpy()
        np.testing.assert_allclose(found.value[:, 0], own[4], rtol=1e-4)
        # Ours never cross, which those of random weights do.
        np.testing.assert_allclose(
            np.hstack(list(found.quantiles.values())).T, np.sort(own[[0, 2, 4, 8]], 0)[[0, 1, 3]], rtol=1e-4
        )


def test_the_command_line_finds_the_series_and_the_season_of_a_table(base, cli, here):
    sales().drop(columns="price").to_csv("sales.csv", index=False)
    assert "--set output.horizon" in cli("predict", base("bolt"), "sales.csv")[2]
    status, out, errors = cli("predict", base("bolt"), "sales.csv", "--set", "output.horizon=2")
    found = pd.read_csv(io.StringIO(out))
    assert status == 0, errors
    assert list(found) == ["shop", "month", "sold", "sold_q0.1", "sold_q0.5", "sold_q0.9"]
    assert found.month.tolist()[:2] == ["2022-07-01", "2022-08-01"] and found.shop.tolist()[::2] == ["s0", "s1", "s2"]
    status, out, _ = cli("evaluate", base("bolt"), "sales.csv", "--set", "output.horizon=2")
    assert status == 0 and "seasonal" in out and "least_squares" not in out


def config_for(folder, **history):
    return {
        "data": {"train": sales((60,) * 4), "group_by": "shop", "time": "month", "window": 24},
        "inputs": {"history": {"type": "series", "columns": ["sold"], "base_model": folder, **history}},
        "output": {"type": "values", "horizon": 4, "quantiles": [0.1, 0.5, 0.9]},
        "train": {"steps": 40, "evaluate_every": 40, "learning_rate": 0.01, "batch_size": 16},
        "allow": ["learning-rate"],
    }


def test_fine_tuned_it_beats_its_base_and_scales_with_each_series(base, here):
    model = seqwright.train(config_for(base("bolt")), quiet=True)
    before, after = log("dev", here / "runs" / "model").values()
    assert after["loss"] < 0.8 * before["loss"]
    scores = model.evaluate(sales(seed=1))
    assert scores.metrics["mase"] < scores.baselines["base_model"]["mase"]
    rows = sales().query("shop == 's0'").sold.to_numpy()[:, None]
    small, large = model.predict([rows, 1e6 * rows])
    np.testing.assert_allclose(large.value, 1e6 * small.value, rtol=1e-3)


def test_chronos_2_reads_what_is_known_ahead_and_bolt_refuses_it(base, here):
    [finding] = (
        each
        for each in seqwright.check(config_for(base("bolt"), known_ahead=["price"])).findings
        if each.severity == "error"
    )
    assert "would ignore `price`" in finding.message
    layout = ["data.group_by=shop", "data.time=month", "inputs.history.columns=[sold]", "output.horizon=4"]
    model = seqwright.load(base("chronos-2"), overrides=[*layout, "inputs.history.known_ahead=[price]"])
    table = sales((30,)).reset_index(drop=True)
    table.loc[26:, "sold"] = np.nan
    given = {"target": table.sold[:26].to_numpy(), "past_covariates": {"price": table.price[:26].to_numpy()}}
    given["future_covariates"] = {"price": table.price[26:].to_numpy()}
    expected = pipeline_of(base("chronos-2")).predict([given], prediction_length=4)[0][0, 4]
    np.testing.assert_allclose(model.predict_file(table)[0].value[:, 0], expected, rtol=1e-4)


def test_by_default_it_reads_whole_series_as_it_would_untrained(base, here):
    data = {"train": sales((14, 16, 18, 31)), "group_by": "shop", "time": "month"}
    config = config_for(base("bolt")) | {"data": data}
    assert seqwright.check(config).plan.spec.data.window == 31
