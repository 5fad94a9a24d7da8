//! Values, objects and callbacks across images.

use std::sync::{Arc, Mutex, mpsc};

use unmoor_engine::LoaderState;
use unmoor_fixtures::interfaces::{Keeper, Order, Refusal, Shop, Tree};
use unmoor_spi::{CallError, Handle, Interface, LookupError, Value, interface};
use unmoor_tests::process::{events, is_apart};
use unmoor_tests::{assert_contains, eventually, in_both_modes, in_both_placements};

use crate::*;

fn shop() -> (Engine, Lease, Handle<dyn Shop>) {
    let engine = hasty(|config| config.settings.grace = Duration::from_secs(2));
    let lease = engine.acquire("job", ["shop", "plain"]).unwrap();
    let shop = lease.get().unwrap();
    (engine, lease, shop)
}

#[derive(Clone, Default)]
struct Shelf(Arc<Mutex<Option<Handle<dyn Probe>>>>);

impl Keeper for Shelf {
    fn keep(&self, object: Handle<dyn Probe>) {
        *self.0.lock().unwrap() = Some(object);
    }
}

/// Each declares the fixture's `Versioned` as a host that was built at another time would.
macro_rules! versions {
    ($($module:ident { $($fields:tt)* } { $($methods:tt)* })*) => {$(
        mod $module {
            #[derive(super::Value)]
            pub struct Point { $($fields)* }
            #[super::interface]
            pub trait Versioned { $($methods)* }
        }
    )*};
}

versions! {
    older { pub x: u32, pub y: u32 } { fn size(&self, point: Point) -> u32; }
    newer { pub x: u32, pub y: u32 } { fn size(&self, renamed: Point) -> u32; fn name(&self) -> String; fn added(&self) -> u8; }
    widened { pub x: u32, pub y: u32 } { fn size(&self, point: Point) -> u64; }
    reordered { pub x: u32, pub y: u32 } { fn name(&self) -> String; fn size(&self, point: Point) -> u32; }
    exclusive { pub x: u32, pub y: u32 } { fn size(&mut self, point: Point) -> u32; }
    swapped { pub y: u32, pub x: u32 } { fn size(&self, point: Point) -> u32; }
}

in_both_placements! {
    fn values_are_copied_and_outlive_the_image() {
        let (engine, lease, shop) = shop();
        let pair = Tree::Pair { left: Tree::Leaf(-1).into(), right: Tree::Many(vec![Tree::Empty]).into() };
        let order = Order { id: u128::MAX - 1, note: Some("é".into()), lines: vec![('😀', [0.5, -2.0], Duration::new(1, 2))], extra: [("k".into(), pair)].into() };
        let mut echoed = shop.echo(&order, std::slice::from_ref(&order)).unwrap();
        let results = [5, 500, 5000, 0].map(|parts| shop.divide(10, parts));
        let mut buffer = [0; 3];
        let from = [1, 2, 3];
        let seen = shop.fill(&mut buffer, &from, Some("a")).unwrap();
        // Within one process, a slice of plain values is lent where it is.
        let address = if is_apart() { String::new() } else { format!("{:p}", from.as_ptr()) };
        assert_contains(seen, &[&format!("Some(\"a\") {address}")]);
        assert_eq!(buffer, from);
        drop(shop);
        assert_unloaded(&engine.release(lease));

        // Growing and freeing it uses the host's allocator.
        echoed.push(order.clone());
        assert_eq!(echoed, vec![order; 3]);
        let panicked = CallError::Panicked { interface: "Shop", method: "divide", message: "attempt to divide by zero".into() };
        let literal = Refusal::Other("a literal of the image".into());
        assert_eq!(results, [Ok(Ok(2)), Ok(Err(Refusal::TooMany { limit: 100 })), Ok(Err(literal)), Err(panicked)]);
    }

    fn the_release_waits_for_a_returned_object_and_status_says_where_it_was_made() {
        let (engine, lease, shop) = shop();
        let mut counter = shop.counter().unwrap();
        let line = line!() - 1;
        let loader = lease.loader();
        drop(shop);
        let report = engine.release(lease);
        assert_eq!((report.outcome, &report.leases), (Outcome::InUse, &loader.status().leases));
        let [held] = &report.leases[..] else { panic!() };
        assert_contains(&held.what, &["`Counter` made at", "shop.rs:"]);
        assert_eq!(held.taken_at, format!("{}:{line}", file!()));
        assert_eq!(std::thread::spawn(move || [counter.next(), counter.next()]).join().unwrap(), [Ok(1), Ok(2)]);
        assert_unloaded(&released(&loader));
    }

    fn panics_stop_on_their_own_side_in_callbacks_and_in_drop() {
        let (engine, lease, shop) = shop();
        assert_eq!(shop.call_now(Handle::new(str::to_uppercase), "loud").unwrap(), "LOUD");
        let answer = shop.call_now(Handle::new(|_: &str| panic!("in the host")), "").unwrap();
        assert_eq!(answer, "`Probe::run` panicked: in the host");
        drop((shop.bomb().unwrap(), shop));
        assert_unloaded(&engine.release(lease));
    }

    fn a_finaliser_reaches_the_host_but_not_a_sibling_and_what_it_kept_is_dropped() {
        let (engine, lease, shop) = shop();
        let token = Arc::new("host");
        let held = token.clone();
        shop.keep(Handle::new(move |_: &str| held.to_string())).unwrap();
        shop.keep(lease.get_from("plain").unwrap()).unwrap();
        drop(shop);
        let report = engine.release(lease);
        assert_unloaded(&report);
        assert_eq!(events()[3..], ["finaliser-got-host", "finaliser-got-`Probe::run` cannot be called: its connector was released"]);
        assert_eq!((report.swept.handles, Arc::strong_count(&token)), (1, 1));
    }

    fn the_last_lease_may_end_inside_a_callback_from_the_same_image() {
        let (_engine, lease, shop) = shop();
        let loader = lease.loader();
        let (sender, last) = mpsc::channel::<Lease>();
        let last = Mutex::new(last);
        shop.call_from_thread(Handle::new(move |_: &str| last.lock().unwrap().recv().map(drop).map_or(String::new(), |()| "dropped".into()))).unwrap();
        drop(shop);
        sender.send(lease).unwrap();
        eventually(|| loader.status().state == LoaderState::Unloaded);
        assert_eq!(footprint().images, 0);
    }

    fn an_object_that_a_finaliser_leaves_with_the_host_fails_cleanly() {
        let (engine, lease, shop) = shop();
        let shelf = Shelf::default();
        { shop }.give_late(Handle::new(shelf.clone()), false).unwrap();
        assert_unloaded(&engine.release(lease));
        let gift = shelf.0.lock().unwrap().take().unwrap();
        assert_eq!([gift.clone().run(""), gift.run("")], [(); 2].map(|()| Err(CallError::Revoked { interface: "Probe", method: "run" })));
    }

    fn methods_may_be_added_at_the_end() {
        let (_engine, lease, _) = shop();
        assert_eq!(lease.get::<dyn older::Versioned>().unwrap().size(older::Point { x: 2, y: 3 }), Ok(6));
        let newer = lease.get::<dyn newer::Versioned>().unwrap();
        assert_eq!((newer.name(), newer.added()), (Ok("store".into()), Err(CallError::Missing { interface: "Versioned", method: "added" })));
    }

    fn any_other_change_is_refused_with_the_difference() {
        fn refusal<I: Interface + ?Sized>(lease: &Lease) -> LookupError {
            lease.get::<I>().unwrap_err()
        }
        let (engine, lease, _) = shop();
        let ours = "method 1 of `Versioned` is `fn size(&self, Point) -> u32` in the connector";
        assert_contains(refusal::<dyn widened::Versioned>(&lease), &["connector `shop`", ours, "expects `fn size(&self, Point) -> u64`"]);
        assert_contains(refusal::<dyn reordered::Versioned>(&lease), &[ours, "expects `fn name(&self) -> String`"]);
        assert_contains(refusal::<dyn exclusive::Versioned>(&lease), &[ours, "&mut self"]);
        assert_contains(refusal::<dyn swapped::Versioned>(&lease), &["`Point` has `x: u32` in the connector, where the caller expects `y: u32`"]);
        assert_contains(refusal::<dyn Keeper>(&lease), &["`Keeper` is not exported by `plain, shop`"]);
        assert_contains(refusal::<dyn Probe>(&engine.acquire("two", ["plain", "pruner"]).unwrap()), &["plain and pruner"]);
    }
}

in_both_modes! {
    fn an_object_that_a_hook_leaves_with_the_host_holds_the_image() {
        let (engine, lease, shop) = shop();
        let shelf = Shelf::default();
        { shop }.give_late(Handle::new(shelf.clone()), true).unwrap();
        assert_pinned(&engine.release(lease), RootKind::Loan, &["`Probe`", "held by the host"]);
        assert_eq!(shelf.0.lock().unwrap().take().unwrap().run("").unwrap(), "gift");
        eventually(|| footprint().images == 0);
    }

    fn an_object_in_another_jobs_static_is_a_loan_that_ends_with_that_job() {
        let (engine, holder, shop) = shop();
        let owner = engine.acquire("other", ["plain"]).unwrap();
        { shop }.keep(owner.get().unwrap()).unwrap();
        assert_pinned(&engine.release(owner), RootKind::Loan, &["held by `shop`"]);
        assert_eq!(engine.release(holder).outcome, Outcome::Unloaded);
        eventually(|| footprint().images == 0);
    }
}
