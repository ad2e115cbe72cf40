"""Bad values, wild times, limits and eviction."""

import numpy as np
import pytest

from streamer.engine.checks import REASONS
from streamer.records import Sample


@pytest.mark.parametrize(
    ("change", "reason", "words"),
    [
        ({"value": np.array([1, -2.0])}, "bad_value", "value of 'b' is -2"),
        ({"value": np.array([np.inf, 1])}, "bad_value", "value of 'a' is inf"),
        ({"backlog": np.array([1, -1.0])}, "bad_value", "backlog of 'b'"),
        ({"value": np.array([1.0])}, "bad_shape", "one value"),
        ({"series": ["x", "x"]}, "bad_shape", "'x' is in the frame twice"),
        ({"time": 10**19}, "wild_time", "microseconds"),
        (
            {"series": list(map(str, range(1025))), "value": np.ones(1025)},
            "too_many_series",
            "max_group_series",
        ),
    ],
)
def test_a_bad_frame_is_named_and_changes_nothing(pon, change, reason, words):
    pon.run(pon.frames([[1, 2]] * 3))
    before = pon.engine.save()
    advice, (rejection,) = pon.engine.observe([pon.frame(3, [1, 2])._replace(**change)])
    assert (advice, rejection.source, rejection.reason) == ([], 3, reason)
    assert words in rejection.message
    assert reason in REASONS
    np.testing.assert_equal(pon.engine.save(), before)


def test_a_bad_sample_does_not_take_its_frame_with_it(pon):
    time = pon.frame(0, [1]).time
    _, rejected = pon.engine.observe([Sample("g", time, "a", -1.0, None, "bad"), Sample("g", time, "b", 1.0)])
    assert [r.source for r in rejected] == ["bad"]
    assert pon.engine.flush()[0][0].series == ["b"]


def test_quarter_hours_sent_to_an_hourly_pipeline_are_refused(cell):
    first = cell.frame(0, [1])
    _, (rejection,) = cell.engine.observe([first, first._replace(time=first.time + 900_000_000)])
    assert "15min apart, but interval is 1h" in rejection.message


@pytest.mark.parametrize("wild", [-(10**5), 40, 500, 10**5])
@pytest.mark.parametrize("single", [False, True], ids=["frames", "samples"])
def test_one_wild_time_changes_no_other_forecast(rig, wild, single):
    frames = rig.frames(rig.traffic(100, count=1))
    given = [*frames[:70], rig.frame(70 + wild, [7]), *frames[70:]]
    if single:
        given = [Sample("g", f.time, "a", f.value[0]) for f in given]
    advice, rejected = rig.engine.observe(given)
    assert [r.reason for r in rejected] == ["wild_time"] * (abs(wild) > 1000)
    kept = [a.quantiles for a in advice if a.based_on <= frames[-1].time]
    np.testing.assert_array_equal(kept, [a.quantiles for a in rig.with_settings().run(frames)])


@pytest.mark.parametrize("first", [300, 10**5])
def test_a_wild_first_frame_does_not_freeze_its_group(rig, first):
    advice, _ = rig.engine.observe([rig.frame(first, [1]), *rig.frames([[5]] * 10)])
    assert [a.based_on for a in advice[1:]] == [rig.frame(t, [5]).time for t in range(2, 10)]


@pytest.mark.parametrize("step", [-(10**5), 10**5])
def test_a_clock_that_is_set_is_followed(rig, step):
    rig.run(rig.frames([[5]] * 100))
    advice, _ = rig.engine.observe(rig.frames([[5]] * 10, first=step))
    assert len(advice) >= 8
    assert advice[-1].state == "ready"
    np.testing.assert_allclose(advice[-1].quantiles[..., 1], 5, rtol=0.05)


def test_hours_that_come_in_any_order_after_an_outage_are_all_kept(cell):
    order = [*range(20), *np.random.default_rng(0).permutation(np.arange(20, 80)).tolist(), 80, 81]
    cell.run([cell.frame(slot, [slot]) for slot in order])
    other = cell.with_settings()
    other.run(cell.frames([[slot] for slot in range(82)]))
    assert cell.engine.counts()["digest"] == other.engine.counts()["digest"]


def based_on(rig, advice):
    return [(a.based_on - rig.frame(0, [0]).time) // rig.settings.interval for a in advice]


def test_a_later_gap_does_not_bear_out_a_wild_time(cell):
    slots = [*range(50), 770, *range(50, 60), *range(72, 90)]
    assert based_on(cell, cell.run([cell.frame(slot, [5]) for slot in slots])) == slots


def test_two_wild_times_in_a_row_do_not_freeze_a_group(cell):
    advice = cell.run([cell.frame(slot, [5]) for slot in [*range(50), 770, 771, *range(50, 60)]])
    assert based_on(cell, advice)[-8:] == list(range(52, 60))


@pytest.mark.parametrize("wrong", [2, 30])
def test_a_clock_that_is_years_ahead_for_a_while_costs_no_history(cell, wrong):
    table, spared = cell.traffic(140), cell.with_settings()
    frames, back = cell.frames(table), 100 + wrong
    strays = cell.frames(table[100:back], first=90_000)
    advice, rejected = cell.engine.observe([*frames[:100], *strays, *frames[back:]])
    assert [each.source for each in rejected] == [back, back + 1]  # The third shows that it is back.
    expected = spared.run([*frames[:100], *frames[back + 2 :]])
    np.testing.assert_array_equal(advice[-1].quantiles, expected[-1].quantiles)
    assert cell.engine.series_count == 3


@pytest.mark.parametrize("boot", [-90_000, 90_000])
def test_a_device_that_boots_twice_with_the_same_wrong_clock_keeps_its_history(cell, boot):
    frames, strays = cell.frames(cell.traffic(140)), cell.frames(cell.traffic(8), first=boot)
    _, rejected = cell.engine.observe([*strays[:3], *frames[:100], *strays[3:], *frames[105:]])
    refused = sum(0 <= each.source < 140 for each in rejected)
    assert refused <= 4  # A clock that is set back is believed at its third frame.
    known = np.isfinite(cell.engine.save().arrays["history.values"]).sum(axis=1)
    assert known.tolist() == [135 - refused] * 3


def test_resending_samples_older_than_the_history_wipes_nothing(pon):
    frames = pon.frames(pon.traffic(1210))
    advice, _ = pon.engine.observe([*frames[:1200], *frames[:20], *frames[1200:]])
    np.testing.assert_array_equal(advice[-1].quantiles, pon.with_settings().run(frames)[-1].quantiles)
    assert pon.engine.series_count == 3


def test_a_frame_of_nulls_with_a_wild_time_gets_no_advice(rig):
    advice, (rejection,) = rig.engine.observe([rig.frame(0, [1]), rig.frame(10**5, [np.nan])])
    assert (len(advice), rejection.reason) == (1, "wild_time")


def test_the_grid_follows_a_clock_that_steps_by_half_an_interval(pon):
    jitter = np.random.default_rng(0).integers(-50, 50, 300) + np.where(np.arange(300) < 100, 0, 1000)
    frames = [f._replace(time=f.time + int(j)) for f, j in zip(pon.frames([[1]] * 300), jitter, strict=True)]
    assert len(pon.engine.observe(frames)[0]) >= 298


def test_new_groups_do_not_move_the_tick(cell):
    cell.run(
        [Sample(None, hour * cell.settings.interval, str(n), 1.0) for hour in range(3) for n in range(50)]
    )
    assert cell.engine.tick == 2


def test_idle_series_and_groups_are_evicted_and_their_rows_start_clean(pon):
    small = pon.with_settings(idle="40ms")
    small.run([pon.frame(0, [9e9] * 3), pon.frame(0, [9e9], group="gone"), *pon.frames([[1]] * 50, first=1)])
    assert (small.engine.series_count, list(small.engine.groups())) == (1, ["g"])
    assert small.engine.counts()["evicted"] == 3
    new = pon.frames([[4, 5, 6]] * 5, first=51, group="new")
    np.testing.assert_array_equal(small.run(new)[-1].quantiles, pon.run(new)[-1].quantiles)


def test_a_group_with_another_clock_evicts_nobody(pon):
    small = pon.with_settings(idle="40ms")
    pairs = zip(pon.frames([[1]] * 90), pon.frames([[1]] * 90, first=10**6, group="ahead"), strict=True)
    small.run([frame for pair in pairs for frame in pair])
    assert small.engine.counts()["evicted"] == 0


def test_the_series_limit_refuses_newcomers_until_others_fall_idle(pon):
    small = pon.with_settings(max_series=3, idle="1s")
    _, (rejection,) = small.engine.observe([pon.frame(0, [1, 2]), pon.frame(1, [1, 2], group="new")])
    assert "max_series = 3" in rejection.message
    assert small.run([pon.frame(1000, [1, 2], group="new")])
    assert list(small.engine.groups()) == ["new"]
