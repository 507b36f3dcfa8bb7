use std::time::Duration;

use understudy_replay::benchmark;

#[test]
fn the_benchmark_moves_items_both_ways() {
    for window in [1, 5, 32, 100] {
        let rates = benchmark(window, Duration::ZERO).unwrap();
        assert!(rates.inserts_per_s > 0.0 && rates.samples_per_s > 0.0, "{rates:?}");
    }
}

#[test]
fn an_empty_window_is_refused() {
    let error = benchmark(0, Duration::ZERO).unwrap_err().to_string();
    assert!(error.contains("`window` is 0"), "{error}");
}
