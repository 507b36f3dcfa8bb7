//! Runs the real server, links, push windows, limiter and snapshots on a simulated network and
//! clock, through seeded faults. `SEEDS=FIRST..END` chooses the seeds.

mod accounts;
mod faults;
mod hosts;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tempfile::TempDir;
use turmoil::Sim;
use understudy_common::random_stream;

use self::accounts::Accounts;
use self::faults::Faults;
use self::hosts::{ACTORS, LEARNER, SERVER};

const FAULTS_PER_SEED: usize = 50;
const TICK: Duration = Duration::from_millis(10);
/// This is time enough to notice a dead connection, to make a new one and to get back to work.
const RECOVERY: Duration = Duration::from_secs(25);

type Shared = Rc<RefCell<Accounts>>;

/// Returns the accounts of a run, or what went wrong in it.
fn simulate(seed: u64, accounts: Accounts) -> Result<Accounts, String> {
    let folder = TempDir::new().unwrap();
    let accounts = Rc::new(RefCell::new(accounts));
    let mut sim = turmoil::Builder::new()
        .rng_seed(seed)
        .tick_duration(TICK)
        .simulation_duration(Duration::MAX)
        .max_message_latency(faults::USUAL_LATENCY)
        .tcp_capacity(4_096)
        .build();
    let shared = accounts.clone();
    let path = folder.path().to_owned();
    sim.host(SERVER, move || hosts::server(path.clone(), shared.clone()));
    let shared = accounts.clone();
    sim.host(LEARNER, move || hosts::learner(shared.clone()));
    for name in ACTORS {
        let shared = accounts.clone();
        sim.host(name, move || hosts::actor(name, shared.clone()));
    }

    let mut faults = Faults::new(random_stream(&[seed]), FAULTS_PER_SEED);
    let mut play = || {
        while !faults.are_over() {
            faults.advance(&mut sim, &accounts);
            run_for(&mut sim, TICK)?;
        }
        run_for(&mut sim, RECOVERY)?;
        let before = accounts.borrow().progress;
        run_for(&mut sim, RECOVERY / 5)?;
        accounts.borrow_mut().is_draining = true;
        run_for(&mut sim, RECOVERY / 5)?;
        accounts.borrow().audit(before)
    };
    let outcome = play();
    drop(sim);
    let failed = |cause| format!("seed {seed}: {cause}, after:\n{}", faults.log.join("\n"));
    outcome.map(|()| accounts.take()).map_err(failed)
}

fn run_for(sim: &mut Sim, time: Duration) -> Result<(), String> {
    let end = sim.elapsed() + time;
    while sim.elapsed() < end {
        sim.step().map_err(|cause| format!("{cause} at {:?}", sim.elapsed()))?;
    }
    Ok(())
}

#[test]
fn the_accounts_balance_and_nothing_is_stuck_after_simulated_faults() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..3".to_owned());
    let (first, end) = seeds.split_once("..").expect("SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        match simulate(seed, Accounts::default()) {
            Ok(accounts) => println!("seed {seed}: {FAULTS_PER_SEED} faults, {accounts}"),
            Err(cause) => panic!("{cause}"),
        }
    }
}

#[test]
fn a_seed_gives_the_same_run_again() {
    let [first, again] = [100; 2].map(|seed| simulate(seed, Accounts::default()).unwrap());
    assert!(first.stored == again.stored && first.progress == again.progress);
}

#[test]
fn a_server_that_forgets_its_receipts_is_caught_at_the_same_moment_each_time() {
    let broken = || Accounts { forgets_receipts: true, ..Accounts::default() };
    let [first, again] = [0; 2].map(|seed| simulate(seed, broken()).err().unwrap());
    assert!(first.contains("stored twice") && first == again, "{first}\n{again}");
}
