//! One run of a learner, three actors and two shards goes through many faults.

mod accounts;
mod network;

use std::thread::sleep;
use std::time::Duration;

use rand::RngExt;
use rand::seq::SliceRandom;
use serde_json::Value;
use understudy_common::{Random, random_stream};

use self::network::{Host, Network};
use crate::harness::{Process, Sandbox, number};

const ACTORS: usize = 3;
const SHARDS: usize = 2;
/// Actors are the other clients.
const LEARNER: Host = Host::Client(ACTORS);
/// The run goes on for this many steps after its last fault, several times what it needs to learn.
const STEPS_AFTER: f64 = 50_000.0;
/// This outage is longer than the silence after which a peer counts as gone.
const LONG_OUTAGE: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    Partition,
    NewAddress,
}

struct Cluster {
    /// Each host has every process that it has run, the live one last.
    hosts: Vec<(Host, Vec<Process>)>,
    step_delay: f64,
    step_limit: f64,
    network: Network,
    sandbox: Sandbox,
}

#[test]
fn a_run_survives_each_fault_in_each_role_and_still_learns() {
    survive(1, 12, 0.0);
}

#[test]
#[ignore = "takes several minutes"]
fn a_run_survives_fifty_faults_and_still_learns() {
    survive(std::env::var("SEED").map_or(2, |seed| seed.parse().unwrap()), 50, 0.2);
}

fn survive(seed: u64, faults: usize, share_long: f64) {
    let mut random = random_stream(&[seed]);
    // Slow steps leave most of the learning for after the faults.
    let mut cluster = Cluster::start(0.003 * faults as f64);
    let shards = cluster.network.servers().join(",");
    cluster.sandbox.await_updates(&shards, 1);
    for (fault, host) in schedule(faults, &mut random) {
        let short = Duration::from_millis(random.random_range(100..1_500));
        let outage = if random.random_bool(share_long) { LONG_OUTAGE } else { short };
        println!("{fault:?} of {host:?} for {outage:?}");
        cluster.suffer(fault, host, outage);
        cluster.sandbox.await_updates(&shards, 1);
    }
    let status = cluster.sandbox.status_when(&shards, |status| status["actors"] == ACTORS);

    cluster.live(LEARNER).terminate();
    cluster.step_delay = 0.0;
    cluster.step_limit = number(&status["env_steps"]) + STEPS_AFTER;
    cluster.launch(LEARNER);
    let result = cluster.live(LEARNER).result();
    assert_eq!(result["stopped_by"], "steps");
    cluster.sandbox.assert_learned("run --best", 100, -500.0);
    (0..ACTORS).for_each(|actor| cluster.live(Host::Client(actor)).succeeds());

    let status = cluster.sandbox.json(&format!("status --replay {shards}"));
    assert!(number(&status["evicted_slices"]) > 0.0);
    (0..SHARDS).for_each(|shard| cluster.live(Host::Server(shard)).terminate());
    let actors: Vec<_> = (0..ACTORS).flat_map(|actor| cluster.logs(Host::Client(actor))).collect();
    let shard = |shard| (cluster.logs(Host::Server(shard)), status["shards"][shard].clone());
    println!(
        "{result}\n{:?}",
        accounts::balance(&actors, &(0..SHARDS).map(shard).collect::<Vec<_>>())
    );
}

/// Every twelve faults hold each kind once for each role.
fn schedule(faults: usize, random: &mut Random) -> Vec<(Fault, Host)> {
    let mut all = Vec::new();
    while all.len() < faults {
        let mut round = Vec::new();
        for fault in [Fault::Kill, Fault::Pause, Fault::Partition, Fault::NewAddress] {
            let actor = Host::Client(random.random_range(0..ACTORS));
            let shard = Host::Server(random.random_range(0..SHARDS));
            round.extend([actor, shard, LEARNER].map(|host| (fault, host)));
        }
        round.shuffle(random);
        all.extend(round);
    }
    all.truncate(faults);
    all
}

impl Cluster {
    fn start(step_delay: f64) -> Self {
        let sandbox = Sandbox::new();
        let network = Network::new(sandbox.path(""), ACTORS + 1, SHARDS);
        let mut probe = sandbox.start(&format!("{} envs", network.client(0).0));
        probe.succeeds();
        assert_eq!(probe.log(), "", "this test needs the package libnss-wrapper");
        let all: Vec<_> =
            (0..SHARDS).map(Host::Server).chain((0..=ACTORS).map(Host::Client)).collect();
        let hosts = all.iter().map(|&host| (host, Vec::new())).collect();
        let mut cluster = Self { hosts, step_delay, step_limit: 1e9, network, sandbox };
        all.into_iter().for_each(|host| cluster.launch(host));
        cluster
    }

    fn suffer(&mut self, fault: Fault, host: Host, outage: Duration) {
        match fault {
            Fault::Kill => {
                self.live(host).signal("KILL");
                assert_eq!(self.live(host).wait().code(), None, "{}", self.live(host).log());
                sleep(outage);
                self.launch(host);
            }
            Fault::Pause => {
                self.live(host).signal("STOP");
                sleep(outage);
                self.live(host).signal("CONT");
            }
            Fault::Partition => {
                self.network.set_cut(host, true);
                sleep(outage);
                self.network.set_cut(host, false);
            }
            Fault::NewAddress => {
                self.network.readdress(host);
                sleep(outage);
            }
        }
    }

    fn launch(&mut self, host: Host) {
        let command = match host {
            Host::Server(shard) => {
                let address = &self.network.servers()[shard];
                format!("replay --listen {address} --dir shard-{shard} --snapshot-seconds 1")
            }
            LEARNER => {
                let (variables, shards) = self.network.client(ACTORS);
                let delay = self.step_delay;
                let steps = self.step_limit;
                format!(
                    "{variables} learner --replay {shards} --env Pendulum-v1 --out run --json \
                     --demos demos/Pendulum-v1.npz --steps {steps} \
                     --set actor.step_delay_seconds={delay} --set actor.envs=4 \
                     --set actor.slice_steps=8 --set learner.checkpoint_seconds=1 \
                     --set imitation.cloning_weight=0 \
                     --set replay.warmup_steps=512 --set replay.capacity_steps=10000"
                )
            }
            Host::Client(actor) => {
                let (variables, shards) = self.network.client(actor);
                format!("{variables} actor --replay {shards}")
            }
        };
        let mut process = self.sandbox.start(&format!("{command} --log debug --log-format json"));
        if let Host::Server(_) = host {
            self.sandbox.status_when(process.line(0).trim_start_matches("listening on "), |_| true);
        }
        self.lives(host).push(process);
    }

    fn live(&mut self, host: Host) -> &mut Process {
        self.lives(host).last_mut().unwrap()
    }

    fn logs(&mut self, host: Host) -> Vec<Vec<Value>> {
        self.lives(host).iter().map(Process::events).collect()
    }

    fn lives(&mut self, host: Host) -> &mut Vec<Process> {
        &mut self.hosts.iter_mut().find(|(other, _)| *other == host).unwrap().1
    }
}
