use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_000_000 + second).unwrap()
}

/// Builds a quota from five-hour samples. Each is its time, its used percentage, its reset time and
/// whether it is fresh.
fn of(samples: &[(i64, f64, i64, bool)]) -> Quota {
    let mut quota = Quota::default();
    for &(second, used, reset, is_fresh) in samples {
        let sample = Sample { axis: Axis::FiveHour, used, resets_at: at(reset), is_fresh };
        quota.add(at(second), News::Sample(sample), &Ladder::default());
    }
    quota
}

fn standing(quota: &Quota, second: i64) -> Option<(f64, Mode)> {
    let limits = quota.limits(at(second), &Ladder::default());
    limits.first().map(|limit| (limit.forecast.used, limit.forecast.mode))
}

#[test]
fn stale_and_impossible_samples_change_nothing() {
    let known = [(0, 40.0, 9000, true), (120, 42.0, 9000, true)];
    for odd in [
        (130, 12.0, 9000, false),
        (130, 12.0, 9000, true),
        (130, 99.0, 100, true),
        (130, 99.0, 3000, false),
        (130, 99.0, 90_000, true),
        (130, 250.0, 9000, true),
        (130, -1.0, 9000, true),
        (130, f64::NAN, 9000, true),
    ] {
        assert_eq!(of(&[known[0], known[1], odd]), of(&known), "{odd:?}");
    }
}

#[test]
fn a_new_window_another_login_and_a_providers_reset_start_over() {
    for next in [(9001, 3.0, 27_000, false), (130, 3.0, 3000, true), (800, 3.0, 9000, true)] {
        let quota = of(&[(0, 60.0, 9000, true), (120, 96.0, 9000, true), next]);
        assert_eq!(standing(&quota, next.0), Some((3.0, Mode::Normal)), "{next:?}");
    }
}

#[test]
fn the_rate_is_that_of_all_sessions_together() {
    let quota = of(&[(0, 45.0, 9000, true), (61, 55.0, 9000, true), (60, 60.0, 9000, true)]);
    assert_eq!(standing(&quota, 61), Some((60.0, Mode::Land)));
    assert_eq!(standing(&quota, 9000), None);
}

#[test]
fn a_refusal_lasts_until_its_time_or_until_a_call_is_served() {
    let mut quota = of(&[(0, 70.0, 9000, true)]);
    let ladder = Ladder::default();
    quota.add(at(10), News::Refused(Axis::FiveHour, at(3600)), &ladder);
    assert_eq!(standing(&quota, 3599), Some((100.0, Mode::HardStopped)));
    assert_eq!(standing(&quota, 3600), None);
    quota.add(at(20), News::Served, &ladder);
    assert_eq!(standing(&quota, 20), Some((70.0, Mode::Normal)));
}

#[test]
fn a_response_in_another_window_ends_a_refusal() {
    for (is_fresh, mode) in [(true, Mode::Normal), (false, Mode::HardStopped)] {
        let mut quota = of(&[(0, 99.0, 9000, true)]);
        let ladder = Ladder::default();
        quota.add(at(10), News::Refused(Axis::FiveHour, at(9000)), &ladder);
        let sample = Sample { axis: Axis::FiveHour, used: 2.0, resets_at: at(18_000), is_fresh };
        quota.add(at(60), News::Sample(sample), &ladder);
        assert_eq!(standing(&quota, 60).unwrap().1, mode);
    }
}

#[test]
fn one_step_of_the_weekly_figure_is_no_rate() {
    let mut quota = Quota::default();
    let ladder = Ladder::default();
    for (second, used) in [(0, 75.0), (61, 76.0)] {
        let sample = Sample::new(Axis::SevenDay, used, at(302_400));
        quota.add(at(second), News::Sample(sample), &ladder);
    }
    assert_eq!(standing(&quota, 61), Some((76.0, Mode::Normal)));
    assert_eq!(quota.limits(at(0), &ladder)[0].elapsed(at(0)), Some(50.0));
}
