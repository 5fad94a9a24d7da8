//! Random nights of a shop, against a model of what its table must hold.
//!
//! Writers are late, keep transactions open and change their types. Documents expire. Days are loaded again, runs
//! are killed, and two start at once. After each run the table has every document that was ever there to be loaded,
//! once and with its value, or else the run has failed for a reason that the model expects and has changed nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use bson::{Bson, DateTime};
use mongodb::{Client, ClientSession, Collection};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};
use tokio::runtime::Runtime;

use crate::commits::is_killed;
use crate::hive::{cluster, table};
use crate::mongo::DATABASE;
use crate::replicas::ReplicaSet;
use crate::*;

/// `cargo xtask model` sets it, as `FIRST..END`.
const SEEDS: &str = "UNMOOR_TEST_SEEDS";
const STEPS: usize = 60;

#[derive(Clone, Debug)]
enum Step {
    Write(Vec<(Stamp, Price)>),
    /// Writes in the transaction that is open, or in a new one.
    WriteInTransaction(Price),
    EndTransaction {
        commits: bool,
    },
    /// So many of the oldest documents.
    Expire(usize),
    Night,
    /// That of so many days ago.
    Reload(usize),
    /// At that step of its own. The scheduler then runs the same night, or only the next.
    Kill {
        step: usize,
        is_repeated: bool,
    },
    TwoAtOnce,
}

#[derive(Clone, Copy, Debug)]
enum Stamp {
    Now,
    Same,
    /// By so many seconds.
    Late(i64),
    Missing,
    Text,
    In2099,
}

#[derive(Clone, Copy, Debug)]
enum Price {
    Whole,
    Fraction,
    Text,
    Null,
    Absent,
    NoItems,
}

fn any_step() -> impl Strategy<Value = Step> {
    use Price::*;
    let price = || prop::sample::select(&[Whole, Whole, Whole, Fraction, Text, Null, Absent, NoItems]);
    let stamp = prop_oneof![
        8 => Just(Stamp::Now),
        3 => Just(Stamp::Same),
        3 => (1..40_i64).prop_map(Stamp::Late),
        1 => prop::sample::select(&[Stamp::Missing, Stamp::Text, Stamp::In2099]),
    ];
    prop_oneof![
        8 => prop::collection::vec((stamp, price()), 1..5).prop_map(Step::Write),
        2 => price().prop_map(Step::WriteInTransaction),
        2 => prop::bool::weighted(0.8).prop_map(|commits| Step::EndTransaction { commits }),
        1 => (1..4_usize).prop_map(Step::Expire),
        4 => Just(Step::Night),
        2 => (0..4_usize).prop_map(Step::Reload),
        2 => (1..60_usize, any::<bool>()).prop_map(|(step, is_repeated)| Step::Kill { step, is_repeated }),
        1 => Just(Step::TwoAtOnce),
    ]
}

/// Each document's price as text, by its number.
type Prices = BTreeMap<i64, Option<String>>;

struct Shop {
    /// These are dropped before their runtime.
    transaction: Option<(ClientSession, Prices)>,
    orders: Collection<Document>,
    runtime: Runtime,
    /// What a reader can see.
    visible: Prices,
    written: i64,
    second: i64,
}

impl Shop {
    fn open(uri: &str, name: &str, has_index: bool) -> Self {
        let runtime = Runtime::new().unwrap();
        let database = runtime.block_on(Client::with_uri_str(uri)).unwrap().database(DATABASE);
        runtime
            .block_on(database.create_collection(name).into_future())
            .unwrap();
        let orders = database.collection(name);
        if has_index {
            let index = mongodb::IndexModel::builder().keys(doc! { "at": 1 }).build();
            runtime.block_on(orders.create_index(index).into_future()).unwrap();
        }
        Self {
            transaction: None,
            orders,
            runtime,
            visible: Prices::new(),
            written: 0,
            second: 1_700_000_000,
        }
    }

    /// Also returns what the model knows of it.
    fn order(&mut self, stamp: Stamp, price: Price) -> (Document, (i64, Option<String>)) {
        self.written += 1;
        self.second += i64::from(matches!(stamp, Stamp::Now));
        let n = self.written;
        let moment = |second: i64| Some(Bson::from(DateTime::from_millis(second * 1000)));
        let at = match stamp {
            Stamp::Now | Stamp::Same => moment(self.second),
            Stamp::Late(seconds) => moment(self.second - seconds),
            Stamp::Missing => None,
            Stamp::Text => Some("yesterday".into()),
            Stamp::In2099 => moment(4_080_000_000),
        };
        let (value, text) = match price {
            Price::Whole => (Some(Bson::from(n)), Some(n.to_string())),
            Price::Fraction => (Some((n as f64 + 0.5).into()), Some(format!("{n}.5"))),
            Price::Text => (Some(format!("ask {n}").into()), Some(format!("ask {n}"))),
            Price::Null => (Some(Bson::Null), None),
            Price::Absent => (None, None),
            Price::NoItems => (Some(Bson::Array(Vec::new())), None),
        };
        let mut order = doc! { "n": n };
        order.extend(
            [("at", at), ("price", value)]
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?))),
        );
        (order, (n, text))
    }

    fn write(&mut self, orders: &[(Stamp, Price)]) {
        let (orders, prices): (Vec<_>, Vec<_>) = orders.iter().map(|&(stamp, price)| self.order(stamp, price)).unzip();
        self.runtime
            .block_on(self.orders.insert_many(orders).into_future())
            .unwrap();
        self.visible.extend(prices);
    }

    fn write_in_transaction(&mut self, price: Price) {
        let (order, known) = self.order(Stamp::Now, price);
        let begin = async {
            let mut session = self.orders.client().start_session().await.unwrap();
            session.start_transaction().await.unwrap();
            (session, Prices::new())
        };
        let (session, prices) = self.transaction.get_or_insert_with(|| self.runtime.block_on(begin));
        self.runtime
            .block_on(self.orders.insert_one(order).session(session).into_future())
            .unwrap();
        prices.extend([known]);
    }

    fn end_transaction(&mut self, commits: bool) {
        let Some((mut session, prices)) = self.transaction.take() else {
            return;
        };
        let ending = async move {
            if commits {
                session.commit_transaction().await
            } else {
                session.abort_transaction().await
            }
        };
        self.runtime.block_on(ending).unwrap();
        self.visible.extend(prices.into_iter().filter(|_| commits));
    }

    fn expire(&mut self, count: usize) {
        let oldest: Vec<_> = (0..count)
            .filter_map(|_| self.visible.pop_first())
            .map(|(n, _)| n)
            .collect();
        self.runtime
            .block_on(self.orders.delete_many(doc! { "n": { "$in": oldest } }).into_future())
            .unwrap();
    }
}

struct Lake {
    workspace: Workspace,
    source: String,
    /// The options that name its Hive table, if it has one.
    table: String,
    /// The days that have been loaded.
    days: Vec<usize>,
    today: usize,
    expected: Prices,
}

impl Lake {
    fn job(&self, day: usize) -> Command {
        let day = format!("'2024{day:04}'");
        let sink = format!(
            "{}path = 'out'\nadd_columns = true\npartition_by = ['dt']\nconstants.dt = {day}\nmode = 'overwrite'\nreplace.dt = {day}",
            self.table
        );
        let mut job = self.workspace.job(&self.source, &sink);
        job.arg("--strict").stdout(Stdio::piped()).stderr(Stdio::piped());
        job
    }

    fn next_day(&mut self) -> usize {
        self.today += 1;
        self.today
    }

    fn night(&mut self, day: usize, shop: &Shop) {
        succeeded(&mut self.job(day));
        self.has_loaded(day, shop);
    }

    fn has_loaded(&mut self, day: usize, shop: &Shop) {
        self.expected.extend(shop.visible.clone());
        self.days.extend((self.days.last() != Some(&day)).then_some(day));
    }

    fn reload(&mut self, days_ago: usize, shop: &Shop) {
        let Some(&day) = self.days.iter().rev().nth(days_ago) else {
            return;
        };
        let folder = self.workspace.path(&format!("out/dt=2024{day:04}"));
        let before = numbers(&folder);
        if before.iter().any(|n| !shop.visible.contains_key(n)) {
            assert_failed(self.job(day).output().unwrap(), 1, &["fewer_rows"]);
        } else if days_ago == 0 {
            self.night(day, shop);
        } else {
            succeeded(&mut self.job(day));
            assert_eq!(numbers(&folder), before);
        }
    }

    fn two_at_once(&mut self, shop: &Shop) {
        let day = self.next_day();
        let ends = [0; 2]
            .map(|_| self.job(day).spawn().unwrap())
            .map(|job| job.wait_with_output().unwrap());
        assert!(ends.iter().any(|end| end.status.success()), "{ends:?}");
        for end in ends.into_iter().filter(|end| !end.status.success()) {
            assert_failed(end, 1, &["while this one ran"]);
        }
        self.has_loaded(day, shop);
    }

    /// Each row's number, and the one of its columns for the price that has a value.
    fn rows(&self) -> Vec<(i64, Option<String>)> {
        let row = |row: parquet::record::Row| {
            let mut number = 0;
            let mut prices = Vec::new();
            for (name, value) in row.get_column_iter() {
                match (name.split("__v_").next(), value) {
                    (Some("n"), Field::Long(n)) => number = *n,
                    (Some("price"), Field::Long(whole)) => prices.push(whole.to_string()),
                    (Some("price"), Field::Double(fraction)) => prices.push(fraction.to_string()),
                    (Some("price"), Field::Str(text)) if text != "[]" => prices.push(text.clone()),
                    _ => {}
                }
            }
            assert!(prices.len() <= 1, "{row}");
            (number, prices.pop())
        };
        let read = |file| {
            SerializedFileReader::new(File::open(file).unwrap())
                .unwrap()
                .into_iter()
        };
        let mut rows: Vec<_> = self
            .workspace
            .published()
            .into_iter()
            .flat_map(read)
            .flatten()
            .map(row)
            .collect();
        rows.sort();
        rows
    }
}

/// Returns the numbers that the table must have in the end, and its folder.
fn play(seed: u64, uri: &str, table: String) -> (BTreeSet<i64>, Workspace) {
    let mut runner = TestRunner::new(ProptestConfig {
        rng_seed: RngSeed::Fixed(seed),
        ..ProptestConfig::default()
    });
    let steps = prop::collection::vec(any_step(), STEPS)
        .new_tree(&mut runner)
        .unwrap()
        .current();
    let name = unique("orders");
    let mut shop = Shop::open(uri, &name, seed % 4 < 2);
    // Most documents have a date, whenever the first night comes.
    shop.write(&[(Stamp::Now, Price::Absent); 20]);
    let source = format!("uri = '{uri}'\ndatabase = '{DATABASE}'\ncollection = '{name}'\nincremental_field = 'at'");
    let mut lake = Lake {
        workspace: Workspace::new(),
        source,
        table,
        days: Vec::new(),
        today: 0,
        expected: Prices::new(),
    };
    for (number, step) in steps.into_iter().chain([Step::Night]).enumerate() {
        println!("seed {seed}, step {number}: {step:?}");
        match step {
            Step::Write(orders) => shop.write(&orders),
            Step::WriteInTransaction(price) => shop.write_in_transaction(price),
            Step::EndTransaction { commits } => shop.end_transaction(commits),
            Step::Expire(count) => shop.expire(count),
            Step::Night => {
                let day = lake.next_day();
                lake.night(day, &shop);
            }
            Step::Reload(days_ago) => lake.reload(days_ago, &shop),
            Step::Kill { step, is_repeated } => {
                let killed = lake.next_day();
                is_killed(&lake.workspace, &mut lake.job(killed), step);
                let day = if is_repeated { killed } else { lake.next_day() };
                lake.night(day, &shop);
            }
            Step::TwoAtOnce => lake.two_at_once(&shop),
        }
        assert_eq!(
            lake.rows(),
            Vec::from_iter(lake.expected.clone()),
            "seed {seed}, step {number}"
        );
    }
    shop.end_transaction(false);
    (lake.expected.into_keys().collect(), lake.workspace)
}

#[test]
fn after_each_step_the_table_is_right_or_the_job_has_failed_and_changed_nothing() {
    let (Some((_, metastore)), Some(set)) = (cluster(), ReplicaSet::start(&[1])) else {
        return;
    };
    crate::resuming::admin(
        &set.members[0],
        doc! { "setParameter": 1, "transactionLifetimeLimitSeconds": 3600 },
    );
    let seeds = std::env::var(SEEDS).unwrap_or_else(|_| "0..4".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut tables = Vec::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        if seed % 2 == 0 {
            play(seed, &set.uri, String::new());
        } else {
            let name = unique("model");
            tables.push((play(seed, &set.uri, table(&metastore, &name)), name));
        }
    }
    // Hive's own reader finds the same through the metastore. Its first number in a row is `n`.
    let request =
        |(_, name): &(_, String)| serde_json::json!({ "metastore": metastore, "table": format!("default.{name}") });
    let answers = read_with("hive4-row", &tables.iter().map(request).collect::<Vec<_>>());
    for (((expected, _), name), answer) in tables.iter().zip(answers) {
        let rows = answer["rows"].as_array().unwrap_or_else(|| panic!("{answer}"));
        let mut found: Vec<_> = rows
            .iter()
            .filter_map(|row| row.as_array()?.iter().find_map(Value::as_i64))
            .collect();
        found.sort_unstable();
        assert!(found.iter().eq(expected), "{name}");
    }
}
