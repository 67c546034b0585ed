"""Forecasts on each window's own scale: real tables, covariates, intervals, scores and backtests."""

import io
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from utilsforecast import losses

import seqwright
from seqwright.outputs.forecast.theta import Theta

HORIZON, QUANTILES = 4, [0.1, 0.5, 0.9]


def sales(rows=48, stores=6, seed=0):
    """Monthly sales of stores of very different sizes, which a promotion raises by half."""
    random, time = np.random.default_rng(seed), np.arange(rows)
    frames = []
    for store in range(stores):
        promo = random.random(rows) < 0.3
        shape = (1 + 0.2 * np.sin(time * np.pi / 6 + store)) * (1 + 0.5 * promo) + random.normal(0, 0.03, rows)
        columns = {
            "promo": promo.astype(int),
            "region": "ns"[store % 2],
            "y": (10.0 ** (1 + store % 4) * shape).round(3),
        }
        dates = pd.date_range("2010-01-01", periods=rows, freq="MS").strftime("%Y-%m-%d")
        frames.append(pd.DataFrame({"id": f"s{store}", "ds": dates, **columns}))
    return pd.concat(frames, ignore_index=True)


def config(table, data=None, series=None, output=None, steps=10):
    table.to_csv("train.csv", index=False)
    own = {"horizon": HORIZON, "quantiles": QUANTILES, "own_past": {"size": 16, "members": 2}}
    return {
        "data": {"train": "train.csv", "group_by": "id", "time": "ds"} | (data or {}),
        "inputs": {"x": {"type": "series", "columns": ["y"]} | (series or {})},
        "output": {"type": "values", "columns": ["y"]} | own | (output or {}),
        "train": {"steps": steps, "batch_size": 64, "learning_rate": 0.01},
    }


def train(*arguments, **settings):
    return seqwright.train(config(*arguments, **settings), restart=True, quiet=True)


def last(table, rows=HORIZON):
    return table.groupby("id").cumcount(ascending=False) < rows


def forecasts(model, table):
    return np.array([[each.value, *each.quantiles.values()] for each in model.predict_file(table)])[..., 0]


def codes(report, severity):
    return [each.code for each in report.findings if each.severity == severity]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run's folder, whose model has seen all but the last horizon of `sales`."""
    folder, table = tmp_path_factory.mktemp("sales"), sales()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        table[last(table)].to_csv("test.csv", index=False)
        train(table[~last(table)], {"test": "test.csv"}, steps=30)
    return folder / "runs/model"


def test_the_window_and_the_season_follow_from_the_dates(here):
    plan = seqwright.check(config(sales(150))).plan
    assert (plan.spec.data.window, plan.spec.architecture.output.season) == (96, 12)
    assert plan.dev["output"].offsets.min() == 135 == (plan.train["output"].offsets.max() + 1)
    assert plan.latest["output"].offsets.max() == 149
    whole = seqwright.check(config(sales(), {"window": "none"})).plan
    assert (len(whole.train), len(whole.dev), whole.latest) == (5, 1, None)


@pytest.mark.parametrize("series", [{}, {"columns": ["y", "promo"], "missing": "mask"}], ids=["alone", "with layers"])
def test_the_size_of_a_series_scales_its_forecast_and_changes_no_other(here, series):
    table = sales()
    table.loc[[7, 45] if series else [], "y"] = np.nan
    model = train(table, series=series)
    before = forecasts(model, table)
    table.loc[table.id == "s0", "y"] *= 1e6
    after = forecasts(model, table)
    np.testing.assert_allclose(after[0], before[0] * 1e6, rtol=1e-4)
    np.testing.assert_array_equal(after[1:], before[1:])


def test_quantiles_never_cross_nor_fall_below_zero_whatever_the_history(trained):
    model, random = seqwright.load(trained), np.random.default_rng(0)
    histories = [np.linspace(50, 0, 30), np.zeros(9), np.ones(1), *(random.exponential(size=n) for n in (2, 20, 200))]
    predictions = model.predict(histories)
    for history, each in zip(histories, predictions, strict=True):
        bands = np.array(list(each.quantiles.values()))
        assert (np.diff(bands, axis=0) >= 0).all() and bands.min() >= 0
        np.testing.assert_allclose(each.value, each.quantiles[0.5], rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(each.value, model.predict([history])[0].value, rtol=1e-3, atol=1e-4)
    assert model.predict([-np.linspace(1, 50, 30)])[0].value.max() < 0


def test_intervals_are_calibrated_on_dev(here):
    table = sales(60, stores=80)
    settings = config(table, {"test_rows": HORIZON}, steps=1)  # so the network's own quantiles are arbitrary
    assert 0.72 < seqwright.train(settings, quiet=True).evaluate().metrics["coverage"] < 0.88


def test_nothing_after_an_origin_reaches_the_weights_or_the_forecast(here):
    table, changed = sales(), sales()
    changed.loc[last(table), "y"] = -changed.y * 7
    settings = {"data": {"test_rows": HORIZON}, "series": {"known_ahead": ["promo"], "static": ["region"]}}
    first, second = (train(each, **settings) for each in (table, changed))
    torch.testing.assert_close(first.network.weights(), second.network.weights(), atol=0, rtol=0)
    assert first.spec.states == second.spec.states
    forecast = forecasts(first, table.assign(y=table.y.mask(last(table))))[:, 0]
    error = np.abs(forecast.ravel() - changed.y[last(table)]).mean()
    assert second.evaluate().metrics["mae"] == pytest.approx(error, rel=1e-5)


def test_the_latest_rows_are_learnt_last_and_a_finished_run_ends_the_same_again(here):
    settings = config(sales())
    final = seqwright.train(settings, quiet=True).network.weights()
    again = seqwright.train(settings, quiet=True).network.weights()
    torch.testing.assert_close(again, final, atol=0, rtol=0)
    chosen = seqwright.train(settings, overrides=["train.refit=0"], quiet=True).network.weights()
    assert torch.equal(chosen["head.blend"], final["head.blend"])
    assert not torch.equal(chosen["head.network.last.weight"], final["head.network.last.weight"])


def test_what_is_known_ahead_is_learnt_and_comes_from_the_future_rows(here, cli):
    table = sales(stores=20)
    future = table.assign(y=table.y.mask(last(table)))
    train(future, series={"known_ahead": ["promo"], "calendar": []}, steps=150)
    found = pd.read_csv(io.StringIO(cli("predict", "runs/model", "train.csv")[1]))
    assert list(found) == ["id", "ds", "y", "y_q0.1", "y_q0.5", "y_q0.9"]
    assert found.ds.tolist() == table.ds[last(table)].tolist()
    assert np.abs(found.y / table.y[last(table)].to_numpy() - 1).mean() < 0.08  # blind to promotions: 0.15
    future.drop(index=47).to_csv("short.csv", index=False)
    status, out, err = cli("predict", "runs/model", "short.csv")
    assert status == 1 and "`promo` for 3 of the 4 rows" in err and out.count("s1,") == HORIZON


@pytest.mark.parametrize(("known", "warnings"), [(["a", "b"], ["future-leak"]), (["promo", "price"], [])])
def test_columns_that_give_the_target_away_cannot_be_known_ahead(here, known, warnings):
    table, random = sales(), np.random.default_rng(0)
    table["a"] = table.y * random.random(len(table))
    table = table.assign(b=table.y - table.a, price=random.random(len(table)))
    assert codes(seqwright.check(config(table, series={"known_ahead": known})), "warning") == warnings


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"series": {"static": ["promo"]}}, "varying-target"),
        ({"series": {"known_ahead": ["y"]}}, "invalid-value"),
        ({"series": {"known_ahead": ["prom"]}}, "missing-column"),
        ({"series": {"calendar": ["year"]}, "data": {"time": None}}, "invalid-value"),
        ({"output": {"scaling": "global"}}, "invalid-value"),
        ({"data": {"absent": "zero", "time": None}}, "invalid-value"),
        ({"data": {"group_by": ["id", "shop"]}}, "missing-column"),
        ({"data": {"time": ["ds", "region"]}}, "invalid-time"),
    ],
)
def test_settings_that_cannot_work_are_refused(here, settings, code):
    assert codes(seqwright.check(config(sales(), **settings)), "error") == [code]


def test_intermittent_demand_is_forecast_by_its_mean(here):
    table = sales(60, stores=20)
    table["y"] = np.random.default_rng(0).poisson(0.3, len(table))
    model = train(table, steps=40)
    mean, low, median, high = forecasts(model, table).mean((0, 2))
    assert model.spec.states["output"].windows.loss == "poisson"
    assert 0.2 < mean < 0.4 and low < 0.01 and median < mean and high > 0.7


def test_a_table_reads_the_same_in_any_order_and_with_keys_and_times_in_several_columns(here, cli):
    table = sales()
    expected = forecasts(train(table), table)
    parted = table.assign(shop="a/b", year=table.ds.str[:4], month=pd.to_datetime(table.ds).dt.strftime("%b"))
    shuffled = parted.drop(columns="ds").sample(frac=1, random_state=0).sort_values("id", kind="stable")
    train(shuffled, {"group_by": ["shop", "id"], "time": ["year", "month"]})
    found = pd.read_csv(io.StringIO(cli("predict", "runs/model", "train.csv")[1]))
    assert found.iloc[1, :3].to_dict() == {"shop": "a/b", "id": "s0", "time": "2014-02-01"}
    np.testing.assert_allclose(found.y, expected[:, 0].ravel(), rtol=1e-6)


@pytest.mark.parametrize("frequency", ["MS", "QE", "B", "h"])
@pytest.mark.parametrize(("absent", "value"), [("zero", 0), (None, np.nan)])
def test_absent_rows_are_filled_as_the_config_says(here, frequency, absent, value):
    table = sales(stores=1).assign(ds=pd.date_range("2010-01-01", periods=48, freq=frequency))
    report = seqwright.check(config(table.drop(index=[20, 21, 33]), {"absent": absent}))
    table.loc[[20, 21, 33], "y"] = value
    np.testing.assert_allclose(report.plan.dev["output"].values.read(0, 48)[:, 0], table.y, rtol=1e-6)
    assert not codes(report, "warning")


def test_init_finds_keys_parts_of_a_time_covariates_and_absent_rows(here, cli):
    table = sales().assign(shop=lambda rows: rows.index // 144, id=lambda rows: rows.index // 48 % 3)
    table = table.assign(year=table.ds.str[:4], month=table.ds.str[5:7], y=table.y.mask(table.index % 48 >= 44))
    table.assign(region=np.where(table.id == 0, "n", "s")).drop(columns="ds", index=5).rename(
        columns={"id": "item"}
    ).to_csv("sales.csv", index=False)
    status, _, err = cli("init", "sales.csv", "--horizon", HORIZON)
    spec = seqwright.check("config.yaml").plan.spec
    assert status == 0 and "zero, or unknown?" in err
    assert (spec.data.group_by, spec.data.time, spec.data.absent) == (["item", "shop"], ["year", "month"], "unknown")
    series, output = spec.architecture.inputs["series"], spec.architecture.output
    assert (series.known_ahead, series.static, output.columns) == (["promo"], ["region"], ["y"])


def test_the_metrics_are_those_of_utilsforecast(trained):
    model, table = seqwright.load(trained), sales().rename(columns={"id": "unique_id"})
    is_test = table.index % 48 >= 48 - HORIZON
    found = forecasts(model, trained.parent.parent / "train.csv").transpose(1, 0, 2).reshape(4, -1)
    test = table[is_test].assign(**dict(zip(["m", "q1", "q5", "q9"], found, strict=True)))
    test["m-lo-80"], test["m-hi-80"] = test.q1, test.q9
    mase, metrics = losses.mase(test, ["m"], 12, table[~is_test]).m, model.evaluate().metrics
    pinball = losses.mqloss(test, {"m": ["q1", "q5", "q9"]}, np.array(QUANTILES)).m.mean()
    expected = {
        "mase": mase.mean(),
        "smape": 200 * losses.smape(test, ["m"]).m.mean(),
        "wape": losses.mae(test, ["m"]).m.mean() / test.y.abs().mean(),
        "wql": 2 * pinball / test.y.abs().mean(),
        "coverage": losses.coverage(test, ["m"], 80).m.mean(),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert [each["mase"] for each in metrics["series"].values()] == pytest.approx(list(mase), rel=1e-4)
    assert np.mean([each["mase"] for each in metrics["steps"].values()]) == pytest.approx(mase.mean(), rel=1e-4)


def test_the_scale_of_mase_is_the_same_in_blocks_of_any_size(trained, monkeypatch):
    model, table = seqwright.load(trained), sales(seed=1)
    whole = model.evaluate(table).metrics["mase"]
    monkeypatch.setattr("seqwright.outputs.metrics.forecast._NUMBERS_PER_BLOCK", 5)
    assert model.evaluate(table).metrics["mase"] == pytest.approx(whole, rel=1e-9)


def test_evaluation_scores_only_the_rows_that_are_new(trained, here, caplog):
    model, table = seqwright.load(trained), sales()
    shutil.copy(trained / "model.safetensors", "moved.safetensors")
    pooled = seqwright.load("moved.safetensors").evaluate(table)
    assert pooled.examples == 6 and pooled.metrics["mase"] == pytest.approx(model.evaluate().metrics["mase"])
    assert model.evaluate(sales(seed=1)).examples > 6  # these are other series under the same names
    with pytest.raises(seqwright.RefusedError, match="their history is not here"):
        seqwright.load("moved.safetensors").evaluate(table[last(table)])
    with caplog.at_level("INFO", "seqwright"):
        model.evaluate(table[~last(table)])
    assert "trained or chosen on all these rows" in caplog.text


def test_a_backtest_trains_before_its_first_origin_and_scores_each(here, cli):
    Path("sales.yaml").write_text(json.dumps(config(sales())))
    status, out, _ = cli("backtest", "sales.yaml", "--origins", 3, "--json")
    result = json.loads(out)
    assert status == 0 and result["examples"] == 18 and "theta" in result["baselines"]
    assert [each["rows_before_end"] for each in result["origins"]] == [12, 8, 4]
    assert np.mean([each["metrics"]["mae"] for each in result["origins"]]) == pytest.approx(result["metrics"]["mae"])
    seen = seqwright.load("runs/sales-backtest-3").spec.profile.seen
    assert {time for time, _ in seen.values()} == {pd.Timestamp("2012-12-01").timestamp()}


def test_a_backtest_of_a_global_scale_is_refused_in_the_users_own_file(here, cli):
    Path("sales.yaml").write_text(json.dumps(config(sales(), output={"scaling": "global", "quantiles": None})))
    status, _, err = cli("backtest", "sales.yaml")
    assert status == 1 and "cannot be backtested\n  --> sales.yaml:1" in err


@pytest.mark.parametrize("name", ["plot.svg", "plot.html"])
def test_a_plot_and_the_report_show_a_band_for_each_series(trained, here, cli, name):
    assert cli("predict", trained, trained.parent.parent / "train.csv", "--plot", name)[0] == 0
    for page in (name, trained / "report.html"):
        groups = [each.get("class") for each in ElementTree.parse(page).iter() if each.tag.rpartition("}")[2] == "g"]
        assert groups.count("band") == groups.count("context") == 6
    assert cli("predict", trained, "any.csv", "--plot", "plot.png")[0] == 2


def test_theta_continues_half_of_a_trend_and_all_of_a_season():
    time = torch.arange(60.0)
    line, wave = 100 + time, 10 * (2 + torch.sin(time * torch.pi / 6))
    found = Theta(48, 12, 12)(torch.stack([line, wave])[:, :48], torch.ones(2, 48))
    torch.testing.assert_close(found, torch.stack([147 + (time[:12] + 1) / 2, wave[48:]]), atol=0.1, rtol=0)


def test_a_forecast_with_covariates_and_quantiles_is_exported(here, cli):
    pytest.importorskip("onnxruntime")
    train(sales(), series={"known_ahead": ["promo"], "static": ["region"], "missing": "mask"})
    assert cli("export", "runs/model", "--output", "model.onnx")[0] == 0  # which verifies it against the model
