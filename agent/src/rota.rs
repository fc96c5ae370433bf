//! The order in which the agent tries its servers.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// The servers whose last call failed, longest ago first. All of an agent's clients share it, so
/// that only one call waits for a server that has died.
#[derive(Clone, Default)]
pub(crate) struct Failures(Arc<Mutex<Vec<SocketAddr>>>);

impl Failures {
    fn list(&self) -> MutexGuard<'_, Vec<SocketAddr>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Turn {
    pub server: SocketAddr,
    /// It gets only a short time to connect, since there are others.
    pub is_hasty: bool,
}

/// One call's way round the servers.
pub(crate) struct Rota {
    turns: VecDeque<Turn>,
    failures: Failures,
}

impl Rota {
    pub(crate) fn new(mut servers: Vec<SocketAddr>, failures: &Failures) -> Self {
        let mut failed = failures.list();
        failed.retain(|server| servers.contains(server));
        servers.sort_by_key(|server| failed.iter().position(|it| it == server));
        let is_hasty = servers.len() > 1;
        let turns = servers.into_iter().map(|server| Turn { server, is_hasty }).collect();
        Self { turns, failures: failures.clone() }
    }

    pub(crate) fn next(&mut self) -> Option<Turn> {
        self.turns.pop_front()
    }

    pub(crate) fn answered(&self, turn: Turn) {
        self.failures.list().retain(|server| *server != turn.server);
    }

    /// One that was slow to connect may only be busy, as all are after a power cut. So it gets
    /// another turn, with more time, once the others have had theirs.
    pub(crate) fn failed(&mut self, turn: Turn, was_slow_to_connect: bool) {
        let mut failed = self.failures.list();
        failed.retain(|server| *server != turn.server);
        failed.push(turn.server);
        if turn.is_hasty && was_slow_to_connect {
            self.turns.push_back(Turn { is_hasty: false, ..turn });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rota(failures: &Failures) -> Rota {
        Rota::new([1, 2, 3].map(|port| ([127, 0, 0, 1], port).into()).into(), failures)
    }

    #[test]
    fn a_server_that_failed_comes_last_until_it_answers() {
        let (failures, first) = (Failures::default(), |it: &Failures| rota(it).next().unwrap());
        for port in [1, 2, 3, 1] {
            let turn = first(&failures);
            assert_eq!(turn.server.port(), port);
            rota(&failures).failed(turn, false);
        }
        rota(&failures).answered(Turn { server: ([127, 0, 0, 1], 3).into(), is_hasty: true });
        assert_eq!(first(&failures).server.port(), 3);
    }

    #[test]
    fn a_slow_server_gets_one_patient_turn_after_the_others() {
        let (mut rota, mut turns) = (rota(&Failures::default()), Vec::new());
        while let Some(turn) = rota.next() {
            turns.push((turn.server.port(), turn.is_hasty));
            rota.failed(turn, turn.server.port() == 1);
        }
        assert_eq!(turns, [(1, true), (2, true), (3, true), (1, false)]);
    }
}
