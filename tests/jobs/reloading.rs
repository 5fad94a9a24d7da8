//! Overwrites of a table that has marks. None doubles a row, or deletes the only copy of one.

use crate::marks::{BY_AT, OUT, at, seconds_ago};
use crate::mongo::{collection, insert, with_collection};
use crate::*;

const WHOLE: &str = "path = 'out'\nmode = 'overwrite'\nreplace = 'table'";

fn day(number: u8) -> String {
    let day = format!("'2024-03-{number:02}'");
    format!("path = 'out'\npartition_by = ['dt']\nconstants.dt = {day}\nmode = 'overwrite'\nreplace.dt = {day}")
}

#[test]
fn a_mark_goes_with_its_rows_and_rows_without_one_are_not_doubled() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let all = collection(&uri, [at(0, seconds_ago(900))]) + "columns = { n = 'bigint' }\n";
    let new = all.clone() + "incremental_field = 'at'\n";
    workspace.result(&new, OUT);
    insert(&uri, &all, [at(1, seconds_ago(800))]);
    workspace.result(&all, WHOLE);
    workspace.refuse(
        "unmarked_rows",
        &new,
        OUT,
        &["has rows and no mark", "replace = \"table\""],
    );

    assert_eq!([WHOLE, OUT].map(|sink| workspace.succeed(&new, sink)), [2, 0]);
    workspace.lose(
        "fewer_rows",
        &format!("{new}lag_seconds = 3600"),
        WHOLE,
        &["replace 2 rows"],
    );
    assert_eq!(
        (workspace.succeed(&new, OUT), numbers(&workspace.path("out"))),
        (2, vec![0, 1])
    );
}

#[test]
fn an_overwrite_takes_the_marks_whose_rows_have_all_gone_and_spoils_no_other() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    for sink in ["path = 'plain'\n", "path = 'partitioned'\npartition_by = ['k']\n"] {
        let all = collection(&uri, numbered(0..4, 2));
        let new = all.clone() + "incremental_field = 'n'";
        let overwrite = format!("{sink}mode = 'overwrite'");
        workspace.result(&new, sink);
        insert(&uri, &all, numbered(4..6, 2));
        if sink.contains("partition_by") {
            workspace.refuse(
                "overwritten_marks",
                &format!("{all}filter = '{{ k: 0 }}'"),
                &overwrite,
                &["may double"],
            );
        }
        workspace.result(&all, &overwrite);
        workspace.refuse("unmarked_rows", &new, sink, &["has rows and no mark"]);
    }
}

#[test]
fn expiry_stops_no_night_and_a_reload_keeps_the_only_copy_unless_it_asks() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, [at(0, 0), at(1, 1)]) + BY_AT;
    workspace.result(&source, &day(1));
    with_collection(&uri, &source, async |orders| orders.delete_one(doc! { "n": 0 }).await);
    insert(&uri, &source, [at(2, 2), at(3, 3)]);
    // It would bring more rows than it replaces, and yet not all of those.
    workspace.refuse("fewer_rows", &source, &day(1), &["1 of the documents", "expired"]);
    assert_eq!(workspace.result(&source, &day(2))["rows"], 2);

    let whole = day(3).replace("replace.dt = '2024-03-03'", "replace = 'table'");
    workspace.refuse("fewer_rows", &source, &whole, &["replace 4 rows"]);
    assert_eq!(
        workspace.lose("fewer_rows", &source, &day(1), &["1 of the documents"])["rows"],
        1
    );
    assert_eq!(numbers(&workspace.path("out")), [1, 2, 3]);
}

#[test]
fn a_day_that_is_loaded_again_has_its_own_documents_and_a_missed_one_takes_none() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, [at(0, 5), at(1, 5)]) + BY_AT;
    let numbers_of = |day: u8| numbers(&workspace.path(&format!("out/dt=2024-03-{day:02}")));
    workspace.result(&source, &day(1));
    insert(&uri, &source, [at(2, 5), at(3, 4), at(4, 6)]);
    workspace.result(&source, &day(3));
    insert(&uri, &source, [at(5, 5), at(6, 7)]);
    workspace.refuse(
        "earlier_partition",
        &source,
        &day(2),
        &["dt=2024-03-02 was never loaded"],
    );
    for number in [1, 4, 3, 1] {
        _ = workspace.result(&source, &day(number));
    }
    assert_eq!([1, 3, 4].map(numbers_of), [&[0, 1][..], &[2, 3, 4], &[5, 6]]);
}

#[test]
fn a_mirror_follows_deletions_and_is_not_wiped() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, numbered(0..3, 1));
    workspace.result(&source, WHOLE);
    with_collection(&uri, &source, async |orders| orders.delete_one(doc! { "n": 1 }).await);
    workspace.result(&source, WHOLE);
    assert_eq!(numbers(&workspace.path("out")), [0, 2]);
    with_collection(&uri, &source, async |orders| orders.delete_many(doc! {}).await);
    workspace.refuse("no_rows", &source, WHOLE, &["would lose 2"]);
}

#[test]
fn a_night_that_is_run_again_does_not_take_a_fresh_update_for_a_deletion() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, [0, 1].map(|n| at(n, seconds_ago(900)))) + BY_AT;
    workspace.result(&source, &day(1));
    with_collection(&uri, &source, async |orders| {
        orders
            .update_one(doc! { "n": 0 }, doc! { "$currentDate": { "at": true } })
            .await
    });
    insert(&uri, &source, [at(2, seconds_ago(800))]);
    workspace.result(&source, &day(1));
    workspace.result(&(source + "lag_seconds = 0"), &day(2));
    assert_eq!(numbers(&workspace.path("out")), [0, 1, 2]);
}
