//! A seeded schedule of faults, several of which may overlap.

use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;
use turmoil::Sim;
use understudy_common::Random;

use super::Shared;
use super::hosts::{ACTORS, LEARNER, SERVER};

pub(super) const USUAL_LATENCY: Duration = Duration::from_millis(30);
const LONG_LATENCY: Duration = Duration::from_millis(400);
/// Some faults outlast the silence that ends a connection, and most do not.
const MILLIS: [u64; 6] = [30, 200, 700, 2_000, 5_000, 12_000];
const DROP_RATE: f64 = 0.02;

pub(super) struct Faults {
    random: Random,
    left: usize,
    next_at: Duration,
    /// The faults in force, each with the time at which it ends.
    active: Vec<(Fault, Duration)>,
    pub(super) log: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Crash(&'static str),
    FullDisk,
    /// A fault of the link between this client and the server.
    Link(&'static str, LinkFault),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum LinkFault {
    Partition,
    /// Requests arrive and their answers are lost, which is what makes an actor resend.
    LostReplies,
    Drops,
    /// Nothing is lost, and everything arrives at once at the end.
    Stall,
    Latency,
}

impl Faults {
    pub(super) fn new(random: Random, count: usize) -> Self {
        Self { random, left: count, next_at: Duration::ZERO, active: Vec::new(), log: Vec::new() }
    }

    pub(super) fn are_over(&self) -> bool {
        self.left == 0 && self.active.is_empty()
    }

    /// Ends the faults whose time is up, and begins the next if it is due.
    pub(super) fn advance(&mut self, sim: &mut Sim, accounts: &Shared) {
        let now = sim.elapsed();
        for (fault, _) in self.active.extract_if(.., |(_, end)| *end <= now) {
            fault.set(false, sim, accounts);
        }
        if self.left == 0 || now < self.next_at {
            return;
        }
        let fault = Fault::draw(&mut self.random);
        if self.active.iter().any(|(other, _)| other.clashes_with(fault)) {
            return;
        }
        let length = Duration::from_millis(*MILLIS.choose(&mut self.random).unwrap());
        fault.set(true, sim, accounts);
        self.log.push(format!("{now:?}: {fault:?} for {length:?}"));
        self.active.push((fault, now + length));
        self.left -= 1;
        self.next_at = now + Duration::from_millis(self.random.random_range(0..8_000));
    }
}

impl Fault {
    fn draw(random: &mut Random) -> Self {
        use LinkFault::{Drops, Latency, LostReplies, Partition, Stall};
        let client = *[&ACTORS[..], &[LEARNER]].concat().choose(random).unwrap();
        let of_link =
            [Partition, LostReplies, Drops, Stall, Latency].map(|each| Self::Link(client, each));
        let others = [Self::Crash(client), Self::Crash(SERVER), Self::FullDisk];
        *[&of_link[..], &others].concat().choose(random).unwrap()
    }

    /// The simulator keeps one state for each link, so a link has one fault at a time.
    fn clashes_with(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Link(a, _), Self::Link(b, _)) if a == b)
    }

    fn set(self, is_on: bool, sim: &mut Sim, accounts: &Shared) {
        match self {
            Self::Crash(host) if is_on => sim.crash(host),
            Self::Crash(host) => sim.bounce(host),
            Self::FullDisk => accounts.borrow_mut().is_disk_full = is_on,
            Self::Link(client, fault) => match (fault, is_on) {
                (LinkFault::Partition, true) => sim.partition(client, SERVER),
                (LinkFault::LostReplies, true) => sim.partition_oneway(SERVER, client),
                (LinkFault::Partition | LinkFault::LostReplies, false) => {
                    sim.repair(client, SERVER)
                }
                (LinkFault::Drops, true) => sim.set_link_fail_rate(client, SERVER, DROP_RATE),
                (LinkFault::Drops, false) => sim.set_link_fail_rate(client, SERVER, 0.0),
                (LinkFault::Stall, true) => sim.hold(client, SERVER),
                (LinkFault::Stall, false) => sim.release(client, SERVER),
                (LinkFault::Latency, true) => sim.set_link_latency(client, SERVER, LONG_LATENCY),
                (LinkFault::Latency, false) => sim.set_link_latency(client, SERVER, USUAL_LATENCY),
            },
        }
    }
}
