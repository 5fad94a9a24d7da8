//! What crosses between images without a copy.

use bytes::Bytes;
use unmoor_fixtures::interfaces::{Account, Store};
use unmoor_spi::Handle;
use unmoor_tests::process::events;
use unmoor_tests::{assert_contains, eventually, in_both_modes};

use crate::*;

const LARGE: usize = 1 << 20;

fn store(engine: &Engine, job: &str) -> (Lease, Handle<dyn Store>) {
    let lease = engine.acquire(job, ["store"]).unwrap();
    let store = lease.get().unwrap();
    (lease, store)
}

in_both_modes! {
    fn a_large_buffer_stays_where_it_is_and_its_last_slice_holds_the_image() {
        let engine = engine();
        let (lease, store) = store(&engine, "job");
        let (buffer, address) = store.make(LARGE).unwrap();
        let constant = store.constant().unwrap();
        let loader = lease.loader();
        assert_eq!(buffer.as_ptr().addr(), address);
        let slice = { buffer }.slice(5..8);
        drop(store);
        assert_eq!(engine.release(lease).outcome, Outcome::InUse);
        assert_contains(&loader.status().leases[0].what, &["`Bytes`"]);
        assert_eq!({ constant }[9_999], 9);
        assert_eq!((&slice[..], footprint().images, events().len()), (&[7; 3][..], 1, 0));
        drop(slice);
        assert_unloaded(&released(&loader));
    }

    fn a_small_buffer_is_a_copy_and_holds_nothing() {
        let engine = engine();
        let (lease, store) = store(&engine, "job");
        let (buffer, _) = { store }.make(4096).unwrap();
        assert_unloaded(&engine.release(lease));
        assert_eq!(buffer, vec![7; 4096]);
    }

    fn the_hosts_buffer_in_a_static_is_given_back_by_the_sweep() {
        let engine = engine();
        let buffer = Bytes::from(vec![1; LARGE]);
        let (lease, store) = store(&engine, "job");
        assert_eq!(({ store }.keep(buffer.clone()), buffer.is_unique()), (Ok(buffer.as_ptr().addr()), false));
        assert_unloaded(&engine.release(lease));
        assert!(buffer.is_unique());
    }

    fn a_buffer_that_goes_back_to_its_loader_is_no_lease() {
        let engine = engine();
        let (lease, store) = store(&engine, "job");
        let (buffer, address) = store.make(LARGE).unwrap();
        assert_eq!({ store }.keep({ buffer }.slice(10..LARGE / 2)), Ok(address + 10));
        assert_unloaded(&engine.release(lease));
    }

    fn a_buffer_that_another_job_keeps_is_a_loan() {
        let engine = hasty(|_| ());
        let (maker, making) = store(&engine, "maker");
        let (keeper, keeping) = store(&engine, "keeper");
        { keeping }.keep({ making }.make(LARGE).unwrap().0).unwrap();
        assert_pinned(&engine.release(maker), RootKind::Loan, &["`Bytes`", "held by `store`"]);
        assert_eq!(engine.release(keeper).outcome, Outcome::Unloaded);
        eventually(|| footprint().images == 0);
    }

    fn a_struct_is_lent_in_place_and_what_is_written_back_outlives_the_image() {
        let engine = engine();
        let data = vec![0; LARGE];
        let mut list = vec!["from the host".to_owned()];
        let (lease, store) = store(&engine, "job");
        assert_eq!(store.address(&Account { key: b"key", data: &data, balance: 1 }), Ok(data.as_ptr().addr()));
        { store }.append(&mut list).unwrap();
        assert_unloaded(&engine.release(lease));
        list[1].push_str(&", and more".repeat(100));
        assert_eq!((&*list[0], &list[1][..24]), ("from the host", "from the image, and more"));
    }
}
