import numpy as np
import pytest

import leanline
from leanline.learn.methods import METHODS
from tests.helpers import FIXED, clicks, vw_text, weights, write


def regression(name, seed, unit=1.0, offset=0.0, wild=False):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (3000, 4))
    y = (X @ [3, -2, 1, 0] + 5 + offset + rng.normal(size=len(X))) * unit
    X[1000, 3] = 1e9 if wild else X[1000, 3]
    lines = (
        f"{t!r} " + " ".join(f"{j}:{v!r}" for j, v in enumerate(x))
        for t, x in zip(y.tolist(), X.tolist(), strict=True)
    )
    return write(name, "\n".join(lines))


def test_with_every_setting_given_there_is_no_search():
    assert leanline.train(clicks(), **FIXED).inspect().reasons == []
    partly = leanline.train(clicks(), learning_rate=0.1)
    assert "chose the settings" in partly.inspect().reasons[0]
    assert (partly.settings["baseline"], partly.settings["learning_rate"]) == (0, 0.1)


@pytest.mark.parametrize("method", METHODS)
def test_the_chosen_settings_give_the_same_model(method):
    data = write("rows.vw", vw_text(5000))
    tuned = leanline.train(data, method=method)
    assert tuned.last_run.loss < 0.6
    assert weights(leanline.train(data, **tuned.settings)) == weights(tuned)


def test_a_small_first_file_does_not_fix_a_poor_plan():
    rest, test = write("b.vw", vw_text(20_000, 1)), write("t.vw", vw_text(20_000, 2))
    late = leanline.train(write("a.vw", vw_text(12))).learn(rest)
    assert late.evaluate(test).loss < 1.005 * leanline.train(rest).evaluate(test).loss


def test_regression_does_not_depend_on_the_label_s_unit():
    test = regression("t.svm", 1)
    plain, scaled = (
        leanline.train(regression(f"{u}.svm", 0, unit=u)).predict(test) for u in (1, 1e4)
    )
    np.testing.assert_allclose(scaled, plain * 1e4, rtol=1e-6)


def test_averaging_steadies_a_regression_and_leaves_learning_alone():
    data, test = regression("a.svm", 0), regression("t.svm", 1)
    rule = {"learning_rate": 20, "beta": 1, "l1": 0}
    plain = leanline.train(data, **rule)
    averaged = leanline.train(data, average=True, output="m", **rule)
    assert averaged.last_run.loss == plain.last_run.loss
    assert (
        leanline.load("m").evaluate(test).loss
        == averaged.evaluate(test).loss
        < 0.9 * plain.evaluate(test).loss
    )
    tuned = leanline.train(data)
    assert weights(leanline.train(data, **tuned.settings)) == weights(tuned)


def test_labels_far_from_zero_cost_nothing():
    model = leanline.train(regression("a.svm", 0, offset=2000))
    assert model.evaluate(regression("t.svm", 1, offset=2000)).rmse < 1.05
    assert weights(model)["(intercept)"] == pytest.approx(2005, abs=0.2)


def test_one_wild_cell_leaves_the_rest_unharmed():
    model = leanline.train(regression("a.svm", 0, wild=True))
    assert [weights(model)[name] for name in "012"] == pytest.approx([3, -2, 1], abs=0.2)
    assert abs(weights(model).get("3", 0)) < 0.2


def test_values_in_any_unit_are_learned():
    losses = [
        leanline.train(
            write(
                f"{unit}.vw",
                vw_text(4000).replace("|user", f"|user:{unit}").replace("|ad", f"|ad:{unit}"),
            ),
            intercept=False,
        ).last_run.loss
        for unit in (1, 1e-4, 1e4)
    ]
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-6)
