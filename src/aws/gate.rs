//! A bound on concurrent calls that halves on throttling and grows back with success.

use std::cell::Cell;

use tokio::sync::Notify;

const WIDEST: f64 = 24.0;
const NARROWEST: f64 = 3.0;

pub struct Gate {
    width: Cell<f64>,
    in_flight: Cell<u32>,
    freed: Notify,
}

pub struct Pass<'a>(&'a Gate);

impl Default for Gate {
    fn default() -> Self {
        Self {
            width: Cell::new(WIDEST),
            in_flight: Cell::new(0),
            freed: Notify::new(),
        }
    }
}

impl Gate {
    pub async fn enter(&self) -> Pass<'_> {
        while self.is_full() {
            self.freed.notified().await;
        }
        let pass = self.jump_queue();
        // One is woken at a time, and wakes the next if the gate has widened meanwhile.
        if !self.is_full() {
            self.freed.notify_one();
        }
        pass
    }

    fn is_full(&self) -> bool {
        f64::from(self.in_flight.get()) >= self.width.get().floor()
    }

    pub fn jump_queue(&self) -> Pass<'_> {
        self.in_flight.update(|count| count + 1);
        Pass(self)
    }

    pub fn widen(&self) {
        self.width.update(|width| (width + 1.0 / width).min(WIDEST));
    }

    pub fn narrow(&self) {
        self.width.update(|width| (width / 2.0).max(NARROWEST));
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.0.in_flight.update(|count| count - 1);
        self.0.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn capacity(gate: &Gate) -> usize {
        std::iter::from_fn(|| gate.enter().now_or_never())
            .collect::<Vec<_>>()
            .len()
    }

    #[test]
    fn throttling_narrows_the_gate_and_success_widens_it() {
        let gate = Gate::default();
        assert_eq!(capacity(&gate), 24);
        gate.narrow();
        assert_eq!(capacity(&gate), 12);
        (0..10).for_each(|_| gate.narrow());
        assert_eq!(capacity(&gate), 3);
        (0..1000).for_each(|_| gate.widen());
        assert_eq!(capacity(&gate), 24);
    }
}
