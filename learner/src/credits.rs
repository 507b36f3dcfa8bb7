//! Updates reserved from the shards' rate limiters, ahead of their use.

use understudy_common::message::Request;

use crate::shards::Shards;

const RESERVATIONS_AHEAD: usize = 3;

pub(crate) struct Credits {
    /// Updates in one reservation.
    reservation_size: usize,
    accounts: Vec<Account>,
    /// The shard that paid last. They take turns, so that no shard's actors are starved.
    last_charged: usize,
}

#[derive(Clone, Copy, Default)]
struct Account {
    awaited: usize,
    granted: usize,
}

impl Credits {
    pub(crate) fn new(shards: usize, reservation_size: usize) -> Self {
        Self { reservation_size, accounts: vec![Account::default(); shards], last_charged: 0 }
    }

    /// Whether an update may be made. Reserves more where there is room.
    pub(crate) fn allows_update(&mut self, shards: &Shards) -> bool {
        for (account, shard) in self.accounts.iter_mut().zip(shards.iter()) {
            while account.awaited + account.granted + self.reservation_size
                <= RESERVATIONS_AHEAD * self.reservation_size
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
        }
    }

    pub(crate) fn receive(&mut self, shard: usize, updates: usize) {
        let account = &mut self.accounts[shard];
        let granted = updates.min(account.awaited);
        (account.awaited, account.granted) = (account.awaited - granted, account.granted + granted);
    }

    /// Reservations made on an earlier connection will never be granted.
    pub(crate) fn forget(&mut self, shard: usize) {
        self.accounts[shard].awaited = 0;
    }
}
