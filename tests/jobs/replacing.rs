//! An overwrite says what it replaces, and a column may be a constant.

use serde_json::json;

use crate::commits::is_killed;
use crate::hive::{cluster, table};
use crate::*;

const APPEND: &str = "path = 'out'\npartition_by = ['k']\n";

fn replacing(what: &str) -> String {
    format!("{APPEND}mode = 'overwrite'\nreplace = {what}\n")
}

#[test]
fn named_partitions_are_replaced_and_take_no_other_row() {
    let workspace = Workspace::new();
    let out = workspace.path("out");
    let none = workspace.dump("none.bson", []);
    workspace.succeed(&workspace.dump("old.bson", numbered(0..4, 4)), APPEND);
    let new = workspace.dump("new.bson", numbered(10..12, 2));
    workspace.fail(
        &new,
        &replacing("{ k = 0 }"),
        1,
        &["belongs in partition k=1", "names only k=0"],
    );
    workspace.fail(&new, &replacing("{ n = 0 }"), 2, &["partition keys, which are k"]);
    workspace.fail(&new, &replacing("{ k = '00' }"), 2, &["spells that 0"]);
    assert_eq!(numbers(&out), [0, 1, 2, 3]);

    let result = workspace.result(&new, &replacing("[{ k = 0 }, { k = 1 }, { k = 2 }]"));
    assert_eq!(
        (numbers(&out), &result["partitions"]),
        (vec![3, 10, 11], &json!(["k=0", "k=1", "k=2"]))
    );
    workspace.lose(
        "no_rows",
        &none,
        &replacing("{ k = 1 }"),
        &["would lose 1 and get none"],
    );
    assert_eq!((numbers(&out), out.join("k=1").exists()), (vec![3, 10], false));
    workspace.lose("no_rows", &none, &replacing("'table'"), &["would lose 2 and get none"]);
    assert_eq!(numbers(&out), [0; 0]);
}

#[test]
fn a_first_key_names_all_that_is_below_it_and_a_constant_stays_one_folder() {
    let workspace = Workspace::new();
    let night = |range, partitions, day: &str| {
        let sink = format!(
            "path = 'out'\npartition_by = ['dt', 'k']\nmode = 'overwrite'\nreplace.dt = '{day}'\nconstants.dt = '{day}'"
        );
        workspace.result(&workspace.dump("in.bson", numbered(range, partitions)), &sink)["partitions"].take()
    };
    night(0..2, 2, "../1");
    night(2..4, 2, "../10");
    assert_eq!(night(4..5, 1, "../1"), json!(["dt=..%2F1/k=0", "dt=..%2F1/k=1"]));
    assert_eq!(numbers(&workspace.path("out")), [2, 3, 4]);
    workspace.fail(
        "path = 'in.bson'",
        "path = 'other'\nconstants.N = 1",
        2,
        &["`N`, and so has the source"],
    );
    let day = "path = 'other'\nconstants.dt = { type = 'date', value = '2024-02-30' }";
    workspace.fail("path = 'in.bson'", day, 2, &["no constant of type date"]);
}

#[test]
fn a_kill_at_any_step_leaves_all_of_the_old_table_or_all_of_the_new() {
    let workspace = Workspace::new();
    let old = workspace.dump("old.bson", numbered(0..3, 3));
    let new = workspace.dump("new.bson", numbered(9..10, 3));
    let out = workspace.path("out");
    let none = workspace.dump("none.bson", []);
    let whole = replacing("'table'");
    for step in 1.. {
        workspace.succeed(&old, &whole);
        if !is_killed(&workspace, &mut workspace.job(&new, &whole), step) {
            return assert!(step > 8 && numbers(&out) == [9]);
        }
        workspace.succeed(&none, APPEND);
        assert!(
            [&[0, 1, 2][..], &[9]].contains(&&*numbers(&out)),
            "step {step}: {:?}",
            numbers(&out)
        );
    }
}

#[test]
fn a_full_refresh_drops_the_partitions_that_it_empties() {
    let (Some((_, metastore)), workspace, name) = (cluster(), Workspace::new(), unique("refreshed")) else {
        return;
    };
    let constants = "constants = { batch = 7, day = { type = 'date', value = 2024-02-29 } }";
    let sink =
        table(&metastore, &name) + "partition_by = ['status']\nmode = 'overwrite'\nreplace = 'table'\n" + constants;
    let night = |statuses: [&str; 2]| {
        let orders = statuses
            .into_iter()
            .zip(1_i64..)
            .map(|(status, n)| doc! { "n": n, "status": status });
        workspace.result(&workspace.dump("in.bson", orders), &sink)["partitions"].take()
    };
    night(["new: a/b", "paid"]);
    assert_eq!(night(["paid", "paid"]), json!(["status=paid", "status=new%3A a%2Fb"]));
    assert_eq!(night(["paid", "paid"]), json!(["status=paid"]));
    assert_eq!(
        hive_rows(&metastore, &name),
        [1, 2].map(|n| json!([n, 7, "2024-02-29", "paid"]))
    );
}
