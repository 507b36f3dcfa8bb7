//! Reserves updates from the shards' rate limiters, ahead of their use.

use understudy_common::message::Request;
use understudy_common::{MAX_IN_FLIGHT, Pipeline};

use crate::shards::Shards;

const RESERVATIONS_AHEAD: usize = 3;

/// Counts the updates that the rate limiters have granted. Each update spends one credit.
pub(crate) struct Credits {
    /// The number of updates in one reservation.
    reservation_size: usize,
    accounts: Vec<Account>,
    /// The shard whose credit was spent last. Shards take turns, so that none's actors are starved.
    last_charged: usize,
    spending: Pipeline,
}

/// The credits that one shard has been asked for, and those that it has granted.
#[derive(Clone, Copy, Default)]
struct Account {
    awaited: usize,
    granted: usize,
}

impl Credits {
    pub(crate) fn new(shards: usize, reservation_size: usize) -> Self {
        Self {
            reservation_size,
            accounts: vec![Account::default(); shards],
            last_charged: 0,
            spending: Pipeline::default(),
        }
    }

    /// Reserves more credits where there is room, and returns whether one is available.
    pub(crate) fn allows_update(&mut self, shards: &Shards) -> bool {
        let extra = self.spending.extra_items(shards.round_trip());
        let ahead = (RESERVATIONS_AHEAD * self.reservation_size + extra)
            .min(MAX_IN_FLIGHT * self.reservation_size);
        for (account, shard) in self.accounts.iter_mut().zip(shards.iter()) {
            while account.awaited + account.granted + self.reservation_size <= ahead
                && shard.send(Request::Reserve { updates: self.reservation_size })
            {
                account.awaited += self.reservation_size;
            }
        }
        self.accounts.iter().any(|account| account.granted > 0)
    }

    pub(crate) fn spend(&mut self) {
        let count = self.accounts.len();
        let mut turns = (1..=count).map(|later| (self.last_charged + later) % count);
        if let Some(last_charged) = turns.find(|&index| self.accounts[index].granted > 0) {
            self.accounts[last_charged].granted -= 1;
            self.last_charged = last_charged;
            self.spending.record_completion();
        }
    }

    pub(crate) fn receive(&mut self, shard: usize, updates: usize) {
        let account = &mut self.accounts[shard];
        let granted = updates.min(account.awaited);
        account.awaited -= granted;
        account.granted += granted;
    }

    /// Writes off a lost shard's reservations, because a new connection will never grant them.
    pub(crate) fn forget(&mut self, shard: usize) {
        self.accounts[shard].awaited = 0;
    }
}
