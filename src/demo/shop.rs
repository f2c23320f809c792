//! The program: a web shop whose objects live for a request, for a session, or for good.

use super::class::Class;
use super::memory::{NULL, Ref};
use super::thread::{Step, Thread};

pub(super) const WORKERS: usize = 3;
const PRODUCTS: u32 = 12_000;
const CATALOG_BUCKETS: u32 = 32_768;
const CATALOG: u32 = 0;
/// These are the lengths of each worker's tables.
const SESSIONS: u32 = 1_200;
const RECENT_ORDERS: u32 = 300;
const REPORTS: u32 = 6;
/// At this many receipts a worker's audit log is dropped, as if the service had been restarted.
/// That keeps the leak, some 120 MB by then, from ever running the heap out.
const RESTART_AT: u32 = 120_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Workload {
    /// An audit log keeps every receipt
    Leak,
    /// The same shop without the leak
    Steady,
    /// Five times the requests, whose objects die young
    Churn,
}

impl Workload {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Leak => "leak",
            Self::Steady => "steady",
            Self::Churn => "churn",
        }
    }

    fn crowd(self) -> u64 {
        if self == Self::Churn { 5 } else { 1 }
    }

    pub(super) fn requests_per_beat(self) -> u64 {
        25 * self.crowd()
    }

    pub(super) fn minors_per_major(self) -> u32 {
        if self == Self::Churn { 50 } else { 9 }
    }
}

pub(super) fn load_catalog(thread: &mut Thread) {
    let mut random = fastrand::Rng::with_seed(0);
    thread.step(|step| {
        let table = step.array(Class::Objects, CATALOG_BUCKETS);
        step.set_length(table, PRODUCTS);
        step.set_root(CATALOG, table);
    });
    for number in 0..PRODUCTS {
        thread.step(|step| {
            let [key, name, blurb] = [2..3, 2..6, 8..60].map(|words| text(step, random.u32(words)));
            let product = step.object(Class::Product, &[name, blurb]);
            let node = step.object(Class::MapNode, &[key, product]);
            step.set(step.root(CATALOG), number, node);
        });
    }
}

/// Holds one worker's part of the shop.
pub(super) struct Shop {
    workload: Workload,
    random: fastrand::Rng,
    served: u64,
    receipts: u32,
    // These are the indices of the worker's roots.
    sessions: u32,
    recent_orders: u32,
    reports: u32,
    audit_log: u32,
}

impl Shop {
    pub(super) fn open(thread: &mut Thread, worker: usize, workload: Workload) -> Self {
        let [sessions, recent_orders, reports, audit_log] =
            [1, 2, 3, 4].map(|r| worker as u32 * 4 + r);
        thread.step(|step| {
            for (root, length) in [
                (sessions, SESSIONS),
                (recent_orders, RECENT_ORDERS),
                (reports, REPORTS),
            ] {
                let table = step.array(Class::Objects, length);
                step.set_root(root, table);
            }
        });
        let random = fastrand::Rng::with_seed(worker as u64 + 1);
        let mut shop = Self {
            workload,
            random,
            served: 0,
            receipts: 0,
            sessions,
            recent_orders,
            reports,
            audit_log,
        };
        // The tables start full, so that only a leak grows.
        for slot in 0..SESSIONS {
            thread.step(|step| {
                let cart = shop.fill_cart(step);
                shop.start_session(step, cart, slot);
            });
        }
        for slot in 0..REPORTS {
            thread.step(|step| shop.write_report(step, slot));
        }
        shop
    }

    pub(super) fn serve(&mut self, thread: &mut Thread) {
        self.served += 1;
        thread.step(|step| {
            let request = self.parse_request(step);
            let cart = self.fill_cart(step);
            // The extra requests of churn only browse.
            let crowd = self.workload.crowd();
            if self.served.is_multiple_of(5 * crowd) {
                let slot = self.random.u32(..SESSIONS);
                self.start_session(step, cart, slot);
            }
            if self.served.is_multiple_of(6 * crowd) {
                self.check_out(step, cart);
            }
            if self.served.is_multiple_of(1500 * crowd) {
                self.write_report(step, (self.served / (1500 * crowd)) as u32 % REPORTS);
            }
            // The buffer is made for the largest answer, and cut down to the real one.
            let body = step.array(Class::Bytes, 128);
            step.trim(body, self.random.u32(8..128));
            step.object(Class::Response, &[request, body]);
        });
    }

    fn parse_request(&mut self, step: &mut Step) -> Ref {
        let headers = self.random.u32(3..9);
        let items = step.array(Class::Objects, 10);
        for index in 0..headers {
            let value = text(step, self.random.u32(1..8));
            let header = step.object(Class::Header, &[value]);
            step.set(items, index, header);
        }
        step.set_length(items, headers);
        let list = step.object(Class::List, &[items]);
        let body = step.array(Class::Bytes, 1 << self.random.u32(3..9));
        let tokens =
            (0..self.random.u32(4..24)).fold(NULL, |next, _| step.object(Class::Token, &[next]));
        step.object(Class::Request, &[list, body, tokens])
    }

    fn fill_cart(&mut self, step: &mut Step) -> Ref {
        let lines = self.random.u32(1..6);
        let items = step.array(Class::Objects, 10);
        for index in 0..lines {
            let node = step.get(step.root(CATALOG), self.random.u32(..PRODUCTS));
            let product = step.get(node, 1);
            let price = step.object(Class::Money, &[]);
            step.object(Class::Row, &[product, price]);
            let line = step.object(Class::CartLine, &[product, price]);
            step.set(items, index, line);
        }
        step.set_length(items, lines);
        step.object(Class::Cart, &[items])
    }

    /// Sessions last a few seconds, so many of them die in the old space.
    fn start_session(&self, step: &mut Step, cart: Ref, slot: u32) {
        let token = text(step, 4);
        let session = step.object(Class::Session, &[token, cart]);
        step.set(step.root(self.sessions), slot, session);
    }

    fn check_out(&mut self, step: &mut Step, cart: Ref) {
        let total = step.object(Class::Money, &[]);
        let order = step.object(Class::Order, &[cart, total]);
        step.set_data(order, 0, self.random.u64(..6).min(2));
        step.set_data(order, 1, self.random.u64(..3).min(1));
        step.set(
            step.root(self.recent_orders),
            self.random.u32(..RECENT_ORDERS),
            order,
        );

        let number = text(step, 2);
        let earlier = step.root(self.audit_log);
        let receipt = step.object(Class::Receipt, &[earlier, number]);
        if self.workload == Workload::Leak {
            self.receipts = (self.receipts + 1) % RESTART_AT;
            step.set_root(
                self.audit_log,
                if self.receipts == 0 { NULL } else { receipt },
            );
        }
    }

    fn write_report(&mut self, step: &mut Step, slot: u32) {
        let length = 1024 << slot;
        let report = step.array(Class::Longs, length);
        if report != NULL {
            step.set_length(report, self.random.u32(length / 2..length));
        }
        step.set(step.root(self.reports), slot, report);
    }
}

fn text(step: &mut Step, words: u32) -> Ref {
    let bytes = step.array(Class::Bytes, words);
    step.object(Class::Text, &[bytes])
}
