//! Updates reserved from the shards' rate limiters, ahead of their use.

use understudy_common::message::Request;

use crate::shards::Shards;

const RESERVATIONS_AHEAD: usize = 3;

pub(crate) struct Pace {
    /// Updates in one reservation.
    lot: usize,
    accounts: Vec<Account>,
    /// The shard that paid last. They take turns, so that no shard's actors are starved.
    payer: usize,
}

#[derive(Clone, Copy, Default)]
struct Account {
    awaited: usize,
    granted: usize,
}

impl Pace {
    pub(crate) fn new(shards: usize, lot: usize) -> Self {
        Self { lot, accounts: vec![Account::default(); shards], payer: 0 }
    }

    /// Whether an update may be made. Reserves more where there is room.
    pub(crate) fn allows_update(&mut self, shards: &Shards) -> bool {
        for (account, shard) in self.accounts.iter_mut().zip(shards.iter()) {
            while account.awaited + account.granted + self.lot <= RESERVATIONS_AHEAD * self.lot
                && shard.send(Request::Reserve { updates: self.lot })
            {
                account.awaited += self.lot;
            }
        }
        self.accounts.iter().any(|account| account.granted > 0)
    }

    pub(crate) fn spend(&mut self) {
        let count = self.accounts.len();
        let mut turns = (1..=count).map(|later| (self.payer + later) % count);
        if let Some(payer) = turns.find(|&place| self.accounts[place].granted > 0) {
            self.accounts[payer].granted -= 1;
            self.payer = payer;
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
