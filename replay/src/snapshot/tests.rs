use rand::RngExt;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use understudy_common::message::Errors;
use understudy_common::{
    Algorithm, Column, History, HistorySlice, Random, Space, Spaces, random_stream,
};

use super::*;
use crate::run::Run;

/// A run that takes up to `most_slices` new slices after each visit.
struct Busy {
    run: Run,
    random: Random,
    most_slices: usize,
}

impl Busy {
    fn new(seed: u64, width: usize, capacity_steps: usize) -> Self {
        let observation = Space::vector(&vec![0.0; width], &vec![1.0; width]);
        let spaces = Spaces::new(observation, Space::Discrete(2));
        let mut spec = RunSpec::with_settings("Test", spaces, Algorithm::Dqn, Default::default());
        spec.settings.replay.capacity_steps = capacity_steps;
        Self { run: Run::new(spec, 0), random: random_stream(&[seed]), most_slices: 0 }
    }

    /// Each slice's rewards are its serial number.
    fn insert(&mut self, slices: usize) {
        for _ in 0..slices {
            let steps = self.random.random_range(1..30);
            let mut history = History::new(&self.run.spec.spaces);
            let width = history.observations[0].width();
            history.observations[0].push(&vec![0.5f32; width * (steps + 1)]);
            history.actions[0].push(&vec![1; steps]);
            history.rewards.push(&vec![self.run.store.serials().end as f32; steps]);
            history.dones.push(&vec![0u8; steps]);
            history.errors =
                Column::new(1, (0..steps).map(|_| self.random.random::<f32>()).collect());
            let slice = HistorySlice {
                history,
                episode_id: 0,
                seat: 0,
                collect_from: 0,
                sampleable: self.random.random_range(0..steps)..steps,
                weights_version: 0,
                memory: Vec::new(),
            };
            self.run.insert(vec![slice.into()]).unwrap();
        }
    }
}

impl Source for Busy {
    fn visit<T>(&mut self, visit: impl FnOnce(&mut Run) -> T) -> Option<T> {
        let seen = visit(&mut self.run);
        let slices = self.random.random_range(0..=self.most_slices);
        self.insert(slices);
        Some(seen)
    }
}

fn restore(path: &Path) -> (Folder, Option<Run>) {
    let mut folder = Folder::lock(path).unwrap();
    let run = folder.restore(&CancellationToken::new()).unwrap();
    (folder, run)
}

/// The slices and priorities of a table that fits in one chunk.
fn contents(run: &Run) -> Vec<u8> {
    let store = &run.store;
    let all = run.store.serials();
    rmp_serde::to_vec(&(store.copy_slices(all.clone()), store.copy_priorities(all))).unwrap()
}

fn files(path: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file() && !path.ends_with(LOCK)).collect()
}

/// The path and bytes of each file of a small snapshot.
fn small_snapshot(directory: &TempDir) -> Vec<(PathBuf, Vec<u8>)> {
    let mut busy = Busy::new(1, 1, 100);
    busy.insert(4);
    restore(directory.path()).0.save(&mut busy).unwrap();
    let mut files = files(directory.path());
    files.sort();
    files.into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn slices_priorities_and_receipts_come_back_after_each_of_many_saves() {
    let directory = TempDir::new().unwrap();
    let mut busy = Busy::new(1, 2, 2_000);
    for round in 0..20 {
        let (mut folder, restored) = restore(directory.path());
        if let Some(restored) = restored {
            assert!(contents(&restored) == contents(&busy.run), "round {round}");
            assert!(
                restored.receipts.contains(7, round - 1) && !restored.receipts.contains(7, round)
            );
            assert_eq!(restored.spec, busy.run.spec);
            busy.run = restored;
        }
        busy.insert([3, 0, 40, 400][round as usize % 4]);
        let incarnation = busy.run.store.incarnation();
        busy.run.store.prioritize(&Errors { incarnation, ids: vec![1], errors: vec![9.0] });
        busy.run.receipts.insert(7, round);
        folder.save(&mut busy).unwrap();
    }
}

#[test]
fn a_table_that_changes_during_saves_comes_back_whole_and_the_disk_does_not_fill() {
    for (seed, most_slices) in [(1, 3), (2, 40), (3, 400)] {
        let directory = TempDir::new().unwrap();
        let mut busy = Busy::new(seed, 1_000, 2_000);
        for _ in 0..8 {
            let mut folder = restore(directory.path()).0;
            busy.most_slices = most_slices;
            let mut stored = 0;
            for _ in 0..3 {
                busy.insert(50);
                stored = busy.run.store.serials().end;
                folder.save(&mut busy).unwrap();
            }
            drop(folder);
            let restored = restore(directory.path()).1.unwrap();
            assert_eq!(restored.store.serials().end, stored, "seed {seed}");
            for serial in restored.store.serials() {
                let slice = restored.store.copy_slices(serial..serial + 1).contents.remove(0);
                assert_eq!(slice.history.rewards.values::<f32>()[0], serial as f32);
            }
            assert!(files(directory.path()).len() <= 3, "seed {seed}");
        }
    }
}

#[test]
fn a_failed_save_leaves_the_last_snapshot_and_the_next_one_catches_up() {
    let directory = TempDir::new().unwrap();
    let mut busy = Busy::new(1, 2, 2_000);
    let mut folder = restore(directory.path()).0;
    busy.insert(5);
    folder.save(&mut busy).unwrap();
    let segment = folder.segment_path(folder.segments[0].id);
    let good = fs::read(&segment).unwrap();
    let manifest = directory.path().join(MANIFEST);
    let listed = fs::read(&manifest).unwrap();

    fs::remove_file(&segment).unwrap();
    std::os::unix::fs::symlink("/dev/full", &segment).unwrap();
    busy.insert(5);
    assert_eq!(folder.save(&mut busy).unwrap_err().kind(), io::ErrorKind::StorageFull);
    assert_eq!(fs::read(&manifest).unwrap(), listed);

    fs::remove_file(&segment).unwrap();
    fs::write(&segment, [&good[..], b"half a record"].concat()).unwrap();
    folder.save(&mut busy).unwrap();
    drop(folder);
    assert!(contents(&restore(directory.path()).1.unwrap()) == contents(&busy.run));
}

/// The table takes 8 MB, so the disk has no room for an old snapshot beside a new one.
#[test]
fn snapshots_resume_after_the_disk_was_full_for_a_turnover_and_a_crash_meanwhile_is_safe() {
    for crashes in [false, true] {
        let directory = TempDir::new().unwrap();
        let mut busy = Busy::new(1, 1_000, 2_000);
        let mut folder = restore(directory.path()).0;
        busy.insert(200);
        folder.save(&mut busy).unwrap();
        folder.quota = 0;
        busy.insert(200);
        assert_eq!(folder.save(&mut busy).unwrap_err().kind(), io::ErrorKind::StorageFull);
        if crashes {
            drop(folder);
            let restored;
            (folder, restored) = restore(directory.path());
            busy.run = restored.unwrap();
            assert_eq!(busy.run.store.serials(), 200..200);
            busy.insert(200);
        }
        folder.quota = 12 << 20;
        folder.save(&mut busy).unwrap();
        drop(folder);
        assert_eq!(restore(directory.path()).1.unwrap().store.serials(), busy.run.store.serials());
        assert_eq!(files(directory.path()).len(), 2);
    }
}

#[test]
fn a_cut_or_changed_file_is_noticed_and_kept() {
    let mut random = random_stream(&[1]);
    for case in 0..60 {
        let directory = TempDir::new().unwrap();
        let (path, mut bytes) = small_snapshot(&directory).remove(case % 2);
        let place = random.random_range(0..bytes.len());
        match case % 3 {
            0 => bytes.truncate(place),
            _ => bytes[place] ^= random.random_range(1..=255),
        }
        fs::write(&path, &bytes).unwrap();
        assert!(restore(directory.path()).1.is_none(), "case {case}");
        let mut entries = fs::read_dir(directory.path()).unwrap().flatten();
        let aside = entries.find(|entry| entry.path().is_dir()).unwrap().path();
        assert_eq!(fs::read(aside.join(path.file_name().unwrap())).unwrap(), bytes);
        assert_eq!((files(&aside).len(), files(directory.path()).len()), (2, 0));
    }
}

#[test]
fn damage_behind_a_right_checksum_is_refused_or_safe_to_serve() {
    let directory = TempDir::new().unwrap();
    let mut random = random_stream(&[2]);
    let snapshot = small_snapshot(&directory);
    let mut refused = 0;
    let mut accepted = 0;
    for case in 0..1_000 {
        snapshot.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        let (path, mut bytes) = snapshot[case % 2].clone();
        let end = 8 + u32::from_le_bytes(bytes[..4].try_into().unwrap()) as usize;
        bytes[random.random_range(8..end)] = random.random();
        let checksum = crc32c::crc32c(&bytes[8..end]);
        bytes[4..8].copy_from_slice(&checksum.to_le_bytes());
        fs::write(path, bytes).unwrap();
        match Folder::lock(directory.path()).unwrap().restore(&CancellationToken::new()) {
            Ok(Some(run)) => {
                assert!(run.store.priority_mass().is_finite() && !contents(&run).is_empty());
                accepted += 1;
            }
            _ => refused += 1,
        }
    }
    assert!(refused > 0 && accepted > 0);
}

#[test]
fn a_later_format_and_a_second_server_are_refused() {
    let directory = TempDir::new().unwrap();
    let later = std::collections::BTreeMap::from([("format_version", 3)]);
    record::write(&mut File::create(directory.path().join(MANIFEST)).unwrap(), &later).unwrap();
    let mut folder = Folder::lock(directory.path()).unwrap();
    let error = folder.restore(&CancellationToken::new()).err().unwrap().to_string();
    assert!(error.contains("version 3") && directory.path().join(MANIFEST).exists(), "{error}");
    let error = Folder::lock(directory.path()).err().unwrap().to_string();
    assert!(error.contains("its own --dir"), "{error}");
}
