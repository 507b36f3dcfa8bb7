use understudy_common::{Space, Window, random_stream};

use super::*;

const INCARNATION: u64 = 7;

/// Alpha and beta are 1, so priorities are errors.
fn store(capacity_steps: usize) -> Store {
    let defaults = ReplaySettings::default();
    Store::new(
        ReplaySettings { alpha: 1.0, beta: 1.0, capacity_steps, ..defaults },
        Vec::new(),
        INCARNATION,
        0,
    )
}

/// Every step is sampleable, and its observation is `first` plus its row.
fn slice(first: f32, errors: &[f32]) -> HistorySlice {
    let steps = errors.len();
    let history = History {
        observations: vec![Column::new(1, (0..=steps).map(|row| first + row as f32).collect())],
        rewards: Column::new(1, vec![0.0f32; steps]),
        dones: Column::new(1, vec![0u8; steps]),
        errors: Column::new(1, errors.to_vec()),
        ..History::default()
    };
    let sampleable = 0..steps;
    HistorySlice {
        history,
        episode_id: 0,
        seat: 0,
        collect_from: 0,
        sampleable,
        weights_version: 0,
        memory: Vec::new(),
    }
}

fn insert(store: &mut Store, slice: HistorySlice) {
    for admitted in store.admit(vec![slice.into()]).unwrap() {
        store.insert(admitted);
    }
}

fn sample(store: &mut Store, sampler: Sampler, size: usize) -> Batch {
    let window = Window { context: 0, steps: 1 };
    let draw = Draw { tag: 0, sampler, window, size, batches: 1 };
    store.sample(&draw, false, &mut random_stream(&[store.ids.end]))
}

fn update(store: &mut Store, ids: &[u64], errors: &[f32]) {
    let ids = ids.to_vec();
    let errors = errors.to_vec();
    store.prioritize(&Errors { incarnation: INCARNATION, ids, errors });
}

/// From the oldest start to the newest, to three decimals.
fn priorities(store: &Store) -> Vec<f64> {
    let exact = store.ids.clone().map(|id| store.priorities.get(store.slot(id)));
    exact.map(|priority| (priority * 1e3).round() / 1e3).collect()
}

fn share_of(batch: &Batch, id: u64) -> f64 {
    batch.ids.iter().filter(|&&drawn| drawn == id).count() as f64 / batch.len() as f64
}

#[test]
fn draws_follow_priorities_and_weights_undo_them() {
    let mut store = store(4);
    insert(&mut store, slice(0.0, &[1.0, -3.0]));
    let batch = sample(&mut store, Sampler::Prioritized, 10_000);
    assert!((share_of(&batch, 0) - 0.25).abs() < 0.01 && (share_of(&batch, 1) - 0.75).abs() < 0.01);
    for (&id, weight) in batch.ids.iter().zip(&batch.weights) {
        assert!((weight - [1.0, 1.0 / 3.0][id as usize]).abs() < 1e-5);
    }
    assert_eq!(batch.incarnation, INCARNATION);
    assert!(batch.rows.errors.is_absent());
}

#[test]
fn uniform_draws_ignore_priorities() {
    let mut store = store(4);
    insert(&mut store, slice(0.0, &[1.0, 1_000.0]));
    let batch = sample(&mut store, Sampler::Uniform, 10_000);
    assert!((share_of(&batch, 0) - 0.5).abs() < 0.02);
    assert_eq!(batch.weights, [1.0; 10_000]);
}

#[test]
fn alpha_shapes_priorities_and_beta_weights() {
    let mut store = store(4);
    store.configure(ReplaySettings { alpha: 0.5, beta: 0.5, ..store.settings.clone() });
    insert(&mut store, slice(0.0, &[1.0, 1.0]));
    update(&mut store, &[1], &[16.0]);
    assert_eq!(priorities(&store), [1.0, 4.0]);
    assert!((sample(&mut store, Sampler::Prioritized, 10).weights[9] - 0.5).abs() < 1e-5);
}

#[test]
fn a_slice_without_errors_gets_the_highest_priority_so_far() {
    let mut without_errors = slice(0.0, &[0.0]);
    without_errors.history.errors = Column::default();
    let mut store = store(4);
    insert(&mut store, without_errors.clone());
    insert(&mut store, slice(0.0, &[5.0, 2.0]));
    insert(&mut store, without_errors);
    assert_eq!(priorities(&store), [1.0, 5.0, 2.0, 5.0]);
}

#[test]
fn a_late_update_misses_the_step_that_took_its_slot() {
    let mut store = store(4);
    insert(&mut store, slice(0.0, &[1.0]));
    let sampled = sample(&mut store, Sampler::Prioritized, 1).ids;
    // Far enough for the ring to come round, wherever it starts.
    for _ in 0..FIRST_SLOTS {
        (0..4).for_each(|_| insert(&mut store, slice(0.0, &[1.0])));
        let total = store.priorities.total();
        update(&mut store, &sampled, &[1_000.0]);
        assert_eq!((priorities(&store), store.priorities.total()), (vec![1.0; 4], total));
    }
}

#[test]
fn an_update_for_another_table_changes_nothing() {
    let mut store = store(4);
    insert(&mut store, slice(0.0, &[1.0]));
    store.prioritize(&Errors { incarnation: INCARNATION + 1, ids: vec![0], errors: vec![9.0] });
    assert_eq!(priorities(&store), [1.0]);
}

#[test]
fn errors_that_are_not_magnitudes_are_refused_and_counted() {
    let mut store = store(4);
    insert(&mut store, slice(0.0, &[1.0, 2.0, 3.0]));
    let total = store.priorities.total();
    update(&mut store, &[0, 1, 2], &[f32::NAN, f32::INFINITY, -1.0]);
    assert_eq!((store.refused_errors(), store.priorities.total()), (3, total));
    insert(&mut store, slice(0.0, &[f32::NAN]));
    assert_eq!((store.refused_errors(), priorities(&store)), (4, vec![1.0, 2.0, 3.0, 3.0]));
}

#[test]
fn slices_that_would_break_the_table_are_refused() {
    let refusal = |change: fn(&mut HistorySlice)| {
        let mut changed = slice(0.0, &[1.0; 2]);
        change(&mut changed);
        store(4).admit(vec![slice(0.0, &[1.0]).into(), changed.into()]).err()
    };
    assert!(refusal(|_| ()).is_none());
    assert!(matches!(refusal(|slice| slice.sampleable.end = 3), Some(Refusal::Sampleable)));
    assert!(matches!(refusal(|slice| slice.sampleable.start = 3), Some(Refusal::Sampleable)));
    assert!(matches!(
        refusal(|slice| slice.history.errors = Column::new(1, vec![0, 0])),
        Some(Refusal::ErrorColumn)
    ));
    assert!(matches!(
        refusal(|slice| slice.history.steps = Column::new(1, vec![0, 1])),
        Some(Refusal::MixedLayouts)
    ));
    assert!(matches!(
        refusal(|changed| *changed = slice(0.0, &[1.0; 5])),
        Some(Refusal::OversizeSlice { steps: 5, .. })
    ));
}

#[test]
fn a_lower_capacity_evicts_but_never_empties() {
    let mut store = store(100);
    (0..10).for_each(|_| insert(&mut store, slice(0.0, &[1.0; 10])));
    for (capacity_steps, left) in [(35, 30), (5, 10)] {
        store.configure(ReplaySettings { capacity_steps, ..store.settings.clone() });
        assert_eq!(store.steps(), left);
    }
}

#[test]
fn caps_hold_and_ids_keep_their_steps_as_the_ring_grows_and_turns() {
    for seed in 0..20 {
        let mut random = random_stream(&[seed]);
        let mut store = store(random.random_range(40..600));
        store.settings.capacity_bytes = random.random_range(2_600..20_000);
        store.first_serial = u64::from(u32::MAX) - 20;
        // The priority of every id so far. Each start's observation is its id.
        let mut expected: Vec<f64> = Vec::new();
        for _ in 0..150 {
            let steps = random.random_range(1..40);
            let errors: Vec<f32> = (0..steps).map(|_| random.random_range(0..9) as f32).collect();
            let first = random.random_range(0..steps);
            let sampleable = first..random.random_range(first..steps) + 1;
            let whole = slice(expected.len() as f32 - first as f32, &errors);
            expected.extend(errors[sampleable.clone()].iter().map(|&error| f64::from(error)));
            insert(&mut store, HistorySlice { sampleable, ..whole });

            let id = random.random_range(0..expected.len());
            let error = random.random_range(0..9);
            update(&mut store, &[id as u64], &[error as f32]);
            expected[id] = f64::from(error);

            let held = &expected[store.ids.start as usize..];
            assert_eq!(priorities(&store), held);
            assert!((store.priorities.total() - held.iter().sum::<f64>()).abs() < 0.01);
            let histories = store.slices.iter().map(|slice| &*slice.history);
            assert_eq!(store.steps(), histories.clone().map(History::len).sum());
            let overhead = store.slices.len() * SLICE_BYTES + store.len() * START_BYTES;
            assert_eq!(store.bytes() - overhead, histories.map(History::bytes).sum());
            assert!(store.fill() <= 1.0);
            assert!(store.starts.len() <= store.settings.capacity_steps.next_power_of_two());
            for sampler in [Sampler::Prioritized, Sampler::Uniform] {
                let batch = sample(&mut store, sampler, 16);
                for (window, id) in batch.ids.iter().enumerate() {
                    let row = batch.observation_row(window, 0);
                    assert!(store.ids.contains(id));
                    assert_eq!(batch.rows.observations[0].row::<f32>(row), [*id as f32]);
                }
            }
        }
        assert!(store.has_been_full());
    }
}

/// Each frame has noise in its first 100 bytes, and each row stacks the latest four.
fn stacked_slice(steps: usize, random: &mut Random) -> HistorySlice {
    let frame = |_| (0..1_600).map(|at| if at < 100 { random.random() } else { 0 }).collect();
    let frames: Vec<Vec<u8>> = (0..steps + 4).map(frame).collect();
    let mut stacked = slice(0.0, &vec![1.0; steps]);
    let stacks = frames.windows(4).flat_map(<[_]>::concat).collect();
    stacked.history.observations.push(Column::new(6_400, stacks));
    stacked
}

#[test]
fn stacked_pictures_are_held_once_and_come_back_whole_from_draws_and_snapshots() {
    let space = Space::named([
        ("a", Space::vector(&[0.0], &[1.0])),
        ("b", Space::bytes(&[4, 40, 40], 255)),
    ]);
    let random = &mut random_stream(&[0]);
    let mut plain = store(1_000);
    let mut packed = Store { stacks: Stack::all(&space), ..store(1_000) };
    for steps in [1, 50, 3, 46] {
        let slice = stacked_slice(steps, random);
        insert(&mut plain, slice.clone());
        insert(&mut packed, slice);
    }
    assert!(plain.bytes() > 100 * 6_400 && packed.bytes() < 100 * 300, "{}", packed.bytes());
    for (context, steps) in [(0, 1), (2, 3), (60, 60)] {
        let window = Window { context, steps };
        let draw = Draw { tag: 0, batches: 1, size: 64, window, sampler: Sampler::Prioritized };
        let mut sample = |ends_only| {
            [&mut packed, &mut plain]
                .map(|store| store.sample(&draw, ends_only, &mut random_stream(&[1])))
        };
        let [found, whole] = sample(false);
        assert!(found == whole, "{window:?}");
        for ends in sample(true) {
            assert!(ends.rows.observations.iter().all(|column| column.rows() == 2 * 64));
            let at_ends = |batch: &Batch| {
                let rows = (0..64).flat_map(|place| {
                    [0, batch.lengths[place] as usize].map(|at| batch.observation_row(place, at))
                });
                let rows = Vec::from_iter(rows);
                Vec::from_iter(batch.rows.observations.iter().map(|column| column.select(&rows)))
            };
            assert!(at_ends(&ends) == at_ends(&whole), "{window:?}");
        }
    }

    let saved = rmp_serde::to_vec_named(&packed.copy_slices(1..2).contents[0]).unwrap();
    let restore = |bytes: &[u8]| packed.unpack(rmp_serde::from_slice(bytes).ok()?);
    assert!(restore(&saved).unwrap().history == *plain.slices[1].history);
    let refused = (0..500).filter(|_| {
        let mut damaged = saved.clone();
        damaged[random.random_range(0..saved.len())] = random.random();
        restore(&damaged).is_none()
    });
    assert!(refused.count() > 0);
}
