use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_798_000_000 + second).unwrap()
}

/// Builds a gauge from `readings`, each a time in seconds and a used percentage.
fn gauge(
    axis: Axis,
    resets_at: Option<i64>,
    readings: impl IntoIterator<Item = (i64, f64)>,
) -> Gauge {
    let mut gauge = Gauge::new(axis);
    readings.into_iter().for_each(|(second, used)| {
        gauge.read(at(second), used, resets_at.map(at), &Ladder::default())
    });
    gauge
}

fn stands(gauge: &Gauge, second: i64) -> Option<(Wall, Mode)> {
    gauge.forecast(at(second), &Ladder::default()).map(|forecast| (forecast.wall, forecast.mode))
}

#[test]
fn time_decides_and_not_the_percentage() {
    let slow = gauge(Axis::FiveHour, Some(780), [(0, 96.0), (300, 96.5), (600, 97.0)]);
    assert_eq!(stands(&slow, 600), Some((Wall::RefillsFirst, Mode::Normal)));
    let fast = gauge(Axis::FiveHour, Some(9000), [(0, 30.0), (60, 45.0), (120, 60.0)]);
    assert_eq!(stands(&fast, 120), Some((Wall::In(Duration::from_secs(160)), Mode::Land)));
}

#[test]
fn the_ladder_has_its_rungs_and_context_stops_below_emergency() {
    let mode = |axis, used, rate| Forecast::new(axis, used, rate, None, &Ladder::default()).mode;
    let all = [Mode::Normal, Mode::Watch, Mode::Prepare, Mode::Land, Mode::Emergency];
    assert_eq!(
        [30.0, 29.0, 11.0, 4.0, 1.0].map(|minutes| mode(Axis::Spend, 40.0, Some(60.0 / minutes))),
        all
    );
    assert_eq!([79.0, 80.0, 90.0, 95.0, 99.0].map(|used| mode(Axis::SevenDay, used, None)), all);
    assert_eq!(mode(Axis::SevenDay, 96.0, Some(1e-300)), Mode::Watch);
    assert_eq!(mode(Axis::Context, 100.0, Some(50.0)), Mode::Land);
    assert_eq!(context_used(167_000, 200_000), 100.0);
}

#[test]
fn a_reset_or_a_compaction_starts_the_rate_over() {
    let compacted = gauge(Axis::Context, None, [(0, 60.0), (60, 95.0), (70, 10.0)]);
    assert_eq!(stands(&compacted, 70), Some((Wall::Unknown, Mode::Normal)));
    let mut refilled = gauge(Axis::FiveHour, Some(100), [(0, 1.0), (90, 2.0)]);
    assert_eq!(stands(&refilled, 100), None);
    refilled.read(at(110), 9.0, Some(at(18_100)), &Ladder::default());
    assert_eq!(stands(&refilled, 110), Some((Wall::Unknown, Mode::Normal)));
}

#[test]
fn quick_readings_give_a_rate_in_bounded_room_and_bad_ones_are_dropped() {
    let steady = (0..=3600).map(|second| (second, second as f64 / 60.0));
    let gauge =
        gauge(Axis::FiveHour, None, steady.chain([(3590, 1.0), (3600, f64::NAN), (3600, -1.0)]));
    let rate = gauge.forecast(at(3600), &Ladder::default()).unwrap().rate.unwrap();
    assert!((rate - 1.0).abs() < 1e-9 && gauge.samples.len() < 100, "{rate}");
    assert_eq!(
        stands(&gauge, 4600),
        Some((Wall::Unknown, Mode::Normal)),
        "an idle session has no rate"
    );
}

#[test]
fn a_mode_does_not_flap_and_a_stop_lasts_until_the_reset() {
    let mut gauge = Gauge::new(Axis::FiveHour);
    let ladder = Ladder::default();
    let mut modes = Vec::new();
    // A burst each minute makes the forecast cross each threshold several times, unless the mode is
    // held.
    for second in (0..1500).step_by(5) {
        gauge.read(at(second), (second / 60 * 4) as f64, Some(at(9000)), &ladder);
        modes.extend(stands(&gauge, second).map(|(_, mode)| mode));
    }
    assert!(modes.is_sorted() && modes.contains(&Mode::Prepare), "{modes:?}");
    gauge.stop(None);
    assert_eq!(
        [8999, 9000].map(|second| stands(&gauge, second).map(|(_, mode)| mode)),
        [Some(Mode::HardStopped), None]
    );
}
