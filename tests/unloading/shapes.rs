//! The shapes of engines' traits, across images and against the release.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::{fs, thread};

use futures_lite::future::block_on;
use unmoor_fixtures::shapes::database::{self, Driver};
use unmoor_fixtures::shapes::objects::Sum;
use unmoor_fixtures::shapes::results::{self, Books, Shelf};
use unmoor_fixtures::shapes::{All, CHECKS, Hoarder, Shapes, Tally};
use unmoor_spi::Handle;
use unmoor_tests::build::compile;
use unmoor_tests::process::scratch;
use unmoor_tests::{assert_contains, in_both_modes, in_both_placements};

use crate::*;

fn job(engine: &Engine, name: &str) -> (Lease, Handle<dyn Shapes>) {
    let lease = engine.acquire(name, ["shapes"]).unwrap();
    let shapes = lease.get().unwrap();
    (lease, shapes)
}

/// Takes something from a job, and checks that it alone keeps the job's code there for as long as `work` has it.
fn outliving<T>(take: impl FnOnce(&dyn Shapes) -> T, work: impl FnOnce(T)) {
    let engine = engine();
    let (lease, shapes) = job(&engine, "job");
    let loader = lease.loader();
    let taken = take(&shapes);
    drop(shapes);
    assert_eq!(engine.release(lease).outcome, Outcome::InUse);
    work(taken);
    assert_unloaded(&released(&loader));
}

#[test]
fn the_checks_hold_with_nothing_between_caller_and_callee() {
    results::check_arguments(Books::default());
    results::check_references(Books::default());
    results::check_iterators(Books::default());
    results::check_borrowing(Books::default());
    results::check_futures(Books::default());
    database::check(database::Memory);
    for (_, check) in CHECKS {
        check(&All);
    }
}

in_both_placements! {
    fn each_shape_crosses_both_ways_and_between_two_jobs_and_leaves_nothing() {
        let engine = engine();
        let round = || {
            for (name, check) in CHECKS {
                let (lease, own) = job(&engine, "job");
                let (other_lease, other) = job(&engine, "other");
                check(&own);
                own.check(name, &All);
                own.check(name, &other);
                drop((own, other));
                let report = other_lease.release();
                assert_eq!((report.outcome, report.swept.descriptors), (Outcome::Unloaded, 0), "{name}: {report}");
                assert_unloaded(&lease.release());
            }
        };
        round();
        let before = footprint();
        round();
        assert_eq!((footprint().descriptors, footprint().threads), (before.descriptors, before.threads));
    }

    fn each_shape_races_the_release_of_both_its_sides() {
        let engine = engine();
        for (name, check) in CHECKS.into_iter().cycle().take(CHECKS.len() * 15) {
            let (lease, own) = job(&engine, "job");
            let (other_lease, other) = job(&engine, "other");
            let loaders = [lease.loader(), other_lease.loader()];
            let start = &Barrier::new(3);
            let clone = own.clone();
            thread::scope(|scope| {
                scope.spawn(move || (start.wait(), check(&clone)));
                scope.spawn(move || (start.wait(), own.check(name, &other)));
                start.wait();
                drop((lease, other_lease));
            });
            let [_, last] = loaders.map(|loader| released(&loader)).map(|report| {
                assert_eq!(report.outcome, Outcome::Unloaded, "{name}: {report}");
                report
            });
            assert_unloaded(&last);
        }
    }

    fn each_kind_of_object_holds_its_maker_until_it_is_dropped() {
        outliving(|shapes| shapes.objects().counter(), |counter| assert_eq!(counter.bump(), 1));
        outliving(|shapes| shapes.objects().suite(), |suite| assert_eq!(suite.leave(), "attic"));
        outliving(|shapes| shapes.results().copies(), |mut copies| assert_eq!(copies.next(), None));
        outliving(|shapes| shapes.results().count(&mut Vec::new()), |count| assert_eq!(block_on(count), 1));
        outliving(|shapes| shapes.driver().connect([]).unwrap(), drop);
    }

    fn an_object_that_goes_back_through_the_host_is_no_lease_of_the_hosts() {
        let engine = engine();
        let (lease, shapes) = job(&engine, "job");
        lease.get::<dyn Hoarder>().unwrap().keep_counter(shapes.objects().counter()).unwrap();
        drop(shapes);
        assert_unloaded(&lease.release());
    }

    fn what_a_job_has_kept_of_the_hosts_is_dropped_unless_it_belongs_to_another_thread() {
        let engine = engine();
        let lease = engine.acquire("job", ["shapes"]).unwrap();
        let hoarder = lease.get::<dyn Hoarder>().unwrap();
        let counter = Arc::new(AtomicU32::new(0));
        let sum = Sum::default();
        hoarder.keep_counter(counter.clone()).unwrap();
        hoarder.lose_collector(Box::new(sum.clone())).unwrap();
        hoarder.lose_future(All.results()).unwrap();
        drop(hoarder);
        assert_unloaded(&thread::spawn(|| lease.release()).join().unwrap());
        assert_eq!((Arc::strong_count(&counter), counter.load(SeqCst), Rc::strong_count(&sum.0)), (1, 0, 2));
    }

    #[expect(clippy::arc_with_non_send_sync)]
    fn an_arc_that_is_not_sync_is_called_only_on_the_thread_that_has_sent_it() {
        let lease = engine().acquire("job", ["shapes"]).unwrap();
        let tally = Arc::new(std::cell::Cell::new(0));
        let worked = lease.get::<dyn Hoarder>().unwrap().bump_on_two_threads(tally.clone());
        assert_eq!((worked, tally.get()), (Ok([true, false]), 1));
        let hoarder = lease.get::<dyn Hoarder>().unwrap();
        let proxy: Arc<dyn Tally> = hoarder.tally().unwrap().into();
        assert_eq!(hoarder.bump_on_two_threads(proxy.clone()), Ok([true, false]));
    }

    #[expect(clippy::arc_with_non_send_sync)]
    fn an_arc_that_cannot_be_shared_gains_no_wrapper_on_a_round_trip() {
        let lease = engine().acquire("job", ["shapes"]).unwrap();
        let tally: Arc<dyn Tally> = Arc::new(std::cell::Cell::new(0));
        let back = lease.get::<dyn Hoarder>().unwrap().echo(tally.clone()).unwrap();
        assert!(Arc::ptr_eq(&back, &tally));
    }

    fn an_associated_object_is_refused_by_any_side_but_its_maker() {
        let engine = engine();
        let (_lease, own) = job(&engine, "job");
        let (_other_lease, other) = job(&engine, "other");
        let mut connection = own.driver().connect([]).unwrap();
        for stranger in [other.driver(), All.driver()] {
            assert_contains(stranger.reset(&mut connection).unwrap_err().0, &["this `Connection` was made by another"]);
        }
        assert_eq!(own.driver().close(vec![connection]), Ok(0));
    }

    fn a_descriptor_is_swept_with_its_receiver_and_not_with_its_sender() {
        let engine = engine();
        let (lease, shapes) = job(&engine, "job");
        let mut file = shapes.files().open(Path::new("/dev/zero")).unwrap();
        let (ours, theirs) = UnixStream::pair().unwrap();
        shapes.files().lose(theirs);
        drop(shapes);
        let report = lease.release();
        assert_unloaded(&report);
        assert_eq!(report.swept.descriptors, 1);
        assert_eq!(io::read_to_string(ours).unwrap(), "");
        file.read_exact(&mut [0; 4]).unwrap();
    }
}

in_both_modes! {
    fn an_object_that_borrows_and_is_leaked_pins_the_job_that_has_it() {
        let engine = hasty(|_| ());
        let lease = engine.acquire("job", ["shapes"]).unwrap();
        lease.get::<dyn Hoarder>().unwrap().lose_edit(All.results()).unwrap();
        assert_pinned(&lease.release(), RootKind::Call, &["`Shelf::edit` on the host"]);
    }

    fn a_method_that_has_made_its_future_is_a_pending_call_before_any_poll() {
        let engine = hasty(|_| ());
        let lease = engine.acquire("job", ["shapes"]).unwrap();
        lease.get::<dyn Hoarder>().unwrap().lose_call(All.results()).unwrap();
        assert_pinned(&lease.release(), RootKind::Call, &["`Shelf::has` on the host"]);
    }

    fn a_function_that_does_not_cross_stops_an_optimised_build_only_where_it_is_called() {
        let source = scratch().join("made.rs");
        let declaration = "#[unmoor_spi::interface(impl_for_handle)] pub trait Made { fn new() -> Self where Self: Sized; }";
        let build = |rest: &str| {
            fs::write(&source, format!("{declaration} {rest}")).unwrap();
            catch_unwind(|| compile(source.to_str().unwrap(), scratch().join("libmade.rlib"), &["--crate-type=lib", "-O"]))
        };
        assert!(build("").is_ok());
        let refusal = build("#[inline(never)] pub fn new() -> unmoor_spi::Handle<dyn Made> { Made::new() }").unwrap_err();
        assert_contains(refusal.downcast_ref::<String>().unwrap(), &["`new` does not cross"]);
    }
}
