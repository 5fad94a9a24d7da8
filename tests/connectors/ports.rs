//! Other crates' traits, served by a connector and held to those crates' own conformance suites.

use std::sync::Arc;

use object_store::path::Path;
use object_store::{GetResultPayload, ObjectStore, ObjectStoreExt, integration};
use unmoor_engine::Outcome;
use unmoor_ports::OpensStores;
use unmoor_ports::stores::RemoteObjectStore;
use unmoor_spi::Handle;
use unmoor_tests::loaders::{assert_unloaded, engine, released};
use unmoor_tests::process::{footprint, scratch};
use unmoor_tests::{isolated, root};

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(future)
}

isolated! {
    fn stores_from_a_connector_pass_the_suite_of_object_store_and_unload() {
        let engine = engine();
        let lease = engine.acquire("job", ["ports"]).unwrap();
        let memory: Arc<dyn ObjectStore> = Arc::new(Handle::into_proxy(lease.get::<dyn RemoteObjectStore>().unwrap()));
        let folder = tempfile::tempdir_in(scratch()).unwrap();
        let local = lease.get::<dyn OpensStores>().unwrap().store(folder.path()).unwrap().unwrap();
        assert_eq!(memory.to_string(), "InMemory");
        block_on(async move {
            for (store, supports_update) in [(&*memory, true), (&*local, false)] {
                integration::put_get_delete_list(store).await;
                integration::list_with_offset_exclusivity(store).await;
                integration::get_opts(store).await;
                integration::list_uses_directories_correctly(store).await;
                integration::list_with_delimiter(store).await;
                integration::rename_and_copy(store).await;
                integration::copy_if_not_exists(store).await;
                integration::copy_rename_nonexistent_object(store).await;
                integration::stream_get(store).await;
                integration::put_opts(store, supports_update).await;
                integration::multipart_out_of_order(store).await;
                integration::multipart_race_condition(store, true).await;
            }
            integration::put_get_attributes(&*memory).await;
        });
        assert_unloaded(&lease.release());
    }

    fn a_file_that_a_store_has_opened_outlives_its_job_and_a_part_in_flight_holds_it() {
        let engine = engine();
        let lease = engine.acquire("job", ["ports"]).unwrap();
        let loader = lease.loader();
        let store = lease.get::<dyn OpensStores>().unwrap().store(&scratch()).unwrap().unwrap();
        let (got, part) = block_on(async move {
            store.put(&Path::from("whole"), "text".into()).await.unwrap();
            let mut upload = store.put_multipart(&Path::from("parts")).await.unwrap();
            (store.get(&Path::from("whole")).await.unwrap(), upload.put_part("part".into()))
        });
        assert!(matches!(got.payload, GetResultPayload::File(..)));
        assert_eq!(engine.release(lease).outcome, Outcome::InUse);
        block_on(part).unwrap();
        assert_unloaded(&released(&loader));
        assert_eq!(block_on(got.bytes()).unwrap(), "text");
    }

    fn a_file_system_holds_its_job_through_each_open_file() {
        let lease = engine().acquire("job", ["ports"]).unwrap();
        let loader = lease.loader();
        let mut file = file_system(&lease).join("notes").unwrap().create_file().unwrap();
        assert_eq!(lease.release().outcome, Outcome::InUse);
        assert!(file.write_all(b"text").is_ok() && footprint().images > 0);
        drop(file);
        assert_unloaded(&released(&loader));
    }
}

#[test]
fn the_glue_for_object_store_is_under_80_lines() {
    let glue = std::fs::read_to_string(root().join("tests/fixtures/ports/src/stores.rs")).unwrap();
    assert!(glue.lines().count() < 80 && glue.lines().all(|line| line.len() <= 120));
}

fn file_system(lease: &unmoor_engine::Lease) -> vfs::VfsPath {
    let handle = lease.get::<dyn unmoor_ports::file_systems::RemoteFileSystem>().unwrap();
    Handle::into_proxy(handle).into()
}

#[allow(clippy::useless_vec, reason = "the suite is not ours")]
mod file_systems {
    use super::{engine, file_system};

    vfs::test_vfs!(file_system(&engine().acquire("job", ["ports"]).unwrap()));
}
