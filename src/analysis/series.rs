//! A history of bounded size that thins with age.

pub(super) trait Timed {
    fn time_ns(&self) -> u64;

    /// Takes over what must not be lost of `earlier`, which is being dropped.
    fn absorb(&mut self, _earlier: &Self) {}
}

/// The items are in order of time. The first and the latest are always kept.
#[derive(Clone)]
pub(super) struct Series<T>(Vec<T>);

impl<T> Default for Series<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Timed> Series<T> {
    pub(super) fn items(&self) -> &[T] {
        &self.0
    }

    /// The times of the items must stay as they are.
    pub(super) fn items_mut(&mut self) -> &mut [T] {
        &mut self.0
    }

    /// Takes the place of the latest item if the gap that leaves is too small to be drawn. This
    /// spares a long run of items the search for one to drop.
    pub(super) fn push_roughly(&mut self, mut item: T, capacity: usize) {
        if let [first, .., before, latest] = &mut self.0[..] {
            let since = |earlier: &T| item.time_ns().saturating_sub(earlier.time_ns());
            if since(before) < since(first) / (2 * capacity as u64) {
                item.absorb(latest);
                return *latest = item;
            }
        }
        self.push(item, capacity);
    }

    /// Adds an item, and drops older ones until at most `capacity` are left, which must be over 2.
    pub(super) fn push(&mut self, item: T, capacity: usize) {
        let now = item.time_ns();
        self.0.push(item);
        while self.0.len() > capacity {
            self.drop_one(now);
        }
    }

    fn drop_one(&mut self, now: u64) {
        // Gaps grow with the root of age: fine enough lately, and still even enough to draw.
        let loss = |at: usize| {
            let gap = self.0[at + 1]
                .time_ns()
                .saturating_sub(self.0[at - 1].time_ns()) as f64;
            gap * gap / (now.saturating_sub(self.0[at].time_ns()) + 1) as f64
        };
        let losses = (1..self.0.len() - 1).map(|at| (loss(at), at));
        if let Some((_, least)) = losses.min_by(|a, b| a.0.total_cmp(&b.0)) {
            let dropped = self.0.remove(least);
            self.0[least].absorb(&dropped);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Timed for u64 {
        fn time_ns(&self) -> u64 {
            *self
        }
    }

    #[test]
    fn it_stays_bounded_and_covers_the_whole_span() {
        let mut series = Series::<u64>::default();
        for time in 0..100_000 {
            series.push(time, 50);
        }
        let items = series.items();
        let gap = |pair: &[u64]| pair[1] - pair[0];
        assert_eq!((items.len(), items[0], items[49]), (50, 0, 99_999));
        assert!(items.windows(2).map(gap).max() < Some(8_000));
        assert!(gap(&items[47..]) < 500);
    }
}
