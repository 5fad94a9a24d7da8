//! Arrow batches across images.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, RecordBatch};
use unmoor_records::{Batch, Reader, Writer};
use unmoor_tests::{eventually, in_both_modes};

use crate::*;

fn read(lease: &Lease) -> (RecordBatch, u64) {
    let mut reader = lease.get::<dyn Reader>().unwrap();
    (
        reader.read().unwrap().unwrap().unwrap().0,
        reader.counts().unwrap()["address"],
    )
}

in_both_modes! {
    fn a_child_or_a_dictionary_alone_holds_the_image_and_a_schema_is_a_copy() {
        type Part = fn(&RecordBatch) -> ArrayRef;
        let parts: [(Part, &str); 2] = [
            (|batch| batch.column(1).as_list::<i32>().values().slice(0, 1), "1"),
            (|batch| batch.column(2).as_dictionary::<Int32Type>().values().clone(), "green"),
        ];
        for (part, expected) in parts {
            let engine = engine();
            let lease = engine.acquire("job", ["records"]).unwrap();
            let loader = lease.loader();
            let (batch, _) = read(&lease);
            let array = part(&batch);
            let schema = batch.schema();
            drop(batch);
            assert_eq!(engine.release(lease).outcome, Outcome::InUse);
            assert!(format!("{array:?}").contains(expected));
            drop(array);
            assert_unloaded(&released(&loader));
            assert_eq!(schema.field(2).name(), "words");
        }
    }

    fn a_batch_that_the_host_passes_on_is_not_copied_and_is_no_lease_in_the_sink() {
        let engine = engine();
        let lease = engine.acquire("job", ["records"]).unwrap();
        let (batch, address) = read(&lease);
        let mut writer = lease.get::<dyn Writer>().unwrap();
        writer.write(Batch({ batch }.project(&[0, 2]).unwrap())).unwrap().unwrap();
        assert_eq!({ writer }.commit(), Ok(Ok(address)));
        assert_unloaded(&engine.release(lease));
    }

    fn a_batch_in_another_loader_is_a_loan() {
        let engine = hasty(|_| ());
        let [source, sink] = ["source", "sink"].map(|job| engine.acquire(job, ["records"]).unwrap());
        let mut writer = sink.get::<dyn Writer>().unwrap();
        writer.write(Batch(read(&source).0)).unwrap().unwrap();
        assert_pinned(&engine.release(source), RootKind::Loan, &["unmoor.ArrowData", "held by `records`"]);
        writer.stage().unwrap().unwrap();
        eventually(|| footprint().images == 1);
    }
}
