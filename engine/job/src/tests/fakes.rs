//! A source of the numbers 0 to 5, and a sink that keeps numbers. Both have splits and marks, and log their calls.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use unmoor_records::arrow_array::cast::AsArray;
use unmoor_records::arrow_array::types::Int64Type;
use unmoor_records::arrow_array::{Int64Array, RecordBatch};
use unmoor_records::*;
use unmoor_spi::Handle;

pub const ROWS: u8 = 6;

/// What the two connectors of one test share.
#[derive(Clone, Default)]
pub struct World(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    pub calls: Vec<&'static str>,
    /// Each fails the next call of its name.
    pub faults: Vec<(&'static str, Error)>,
    /// The call that warns.
    pub warning: Option<&'static str>,
    /// A rule that the connectors break.
    pub flaw: Option<Flaw>,
    pub published: Vec<u8>,
    pub mark: Option<Mark>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    OverlappingSplits,
    IgnoredWindow,
    EarlyRows,
    IgnoredRival,
}

impl World {
    pub fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.state().flaw == Some(flaw)
    }
}

/// One connector's view of a job.
#[derive(Clone)]
struct Call {
    world: World,
    supervisor: Handle<dyn Supervisor>,
}

impl Call {
    fn enter(&self, name: &'static str) -> Result<(), Error> {
        let mut state = self.world.state();
        state.calls.push(name);
        if state.warning == Some(name) {
            self.supervisor.warn(name);
        }
        match state.faults.iter().position(|(other, _)| *other == name) {
            Some(at) => Err(state.faults.remove(at).1),
            None => Ok(()),
        }
    }
}

pub fn batch(numbers: Range<u8>) -> RecordBatch {
    RecordBatch::try_new(
        columns().0,
        vec![Arc::new(Int64Array::from_iter_values(numbers.map(i64::from)))],
    )
    .unwrap()
}

fn columns() -> Columns {
    Columns::parse([("n", "bigint")]).unwrap()
}

impl Source for World {
    fn check(&self, options: &Options) -> Result<(), Error> {
        options.allow(&["only_new"])
    }

    fn open(&self, _: &Options, wanted: Option<Columns>) -> Result<Handle<dyn Reader>, Error> {
        let call = Call {
            world: self.clone(),
            supervisor: Handle::new(Unsupervised),
        };
        read_whole(NumberScan { call, only_new: false }, wanted)
    }

    fn scan(&self, options: &Options, supervisor: Handle<dyn Supervisor>) -> Result<Option<Handle<dyn Scan>>, Error> {
        let call = Call {
            world: self.clone(),
            supervisor,
        };
        call.enter("scan")?;
        self.check(options)?;
        Ok(Some(Handle::new(NumberScan {
            call,
            only_new: options.flag("only_new")?.unwrap_or(false),
        })))
    }

    fn open_split(
        &self,
        _: &Options,
        _: Columns,
        Split(bytes): Split,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Reader>, Error> {
        Ok(Handle::new(Numbers {
            call: Call {
                world: self.clone(),
                supervisor,
            },
            left: bytes[0]..bytes[1],
        }))
    }
}

struct NumberScan {
    call: Call,
    only_new: bool,
}

impl Scan for NumberScan {
    fn needs(&self) -> Result<Needs, Error> {
        Ok(Needs {
            mark_name: self.only_new.then(|| "numbers".to_owned()),
            adds_columns: false,
        })
    }

    fn plan(self, request: Request) -> Result<Plan, Error> {
        let call = self.call;
        call.enter("plan")?;
        let is_loaded = request.loaded.is_some_and(|loaded| loaded.window.after.is_some());
        let start = if is_loaded && !call.world.has(Flaw::IgnoredWindow) {
            ROWS
        } else {
            0
        };
        let middle = start.midpoint(ROWS);
        let overlap = u8::from(call.world.has(Flaw::OverlappingSplits));
        let plan = match request.splits {
            1 => Plan::whole(Handle::new(Numbers {
                call: call.clone(),
                left: start..ROWS,
            })),
            _ => Plan::divided(
                columns(),
                vec![Split(vec![start, middle + overlap]), Split(vec![middle, ROWS])],
            ),
        };
        let mark = self.only_new.then(|| Mark {
            text: ROWS.to_string(),
            state: String::new(),
        });
        Ok(Plan {
            mark,
            conclusion: Some(Handle::new(call)),
            ..plan
        })
    }
}

struct Numbers {
    call: Call,
    left: Range<u8>,
}

impl Reader for Numbers {
    fn columns(&self) -> Columns {
        columns()
    }

    fn read(&mut self) -> Result<Option<Batch>, Error> {
        self.call.enter("read")?;
        let Some(number) = self.left.next() else {
            return Ok(None);
        };
        self.call.supervisor.count("numbers", 1);
        Ok(Some(Batch(batch(number..number + 1))))
    }

    fn counts(&self) -> BTreeMap<String, u64> {
        BTreeMap::new()
    }
}

impl Conclusion for Call {
    fn add_pass(&mut self, _: Vec<Tally>) -> Result<(), Error> {
        self.enter("add_pass")
    }

    fn confirm(self) -> Result<(), Error> {
        self.enter("confirm")
    }
}

impl Sink for World {
    fn open(&self, options: &Options) -> Result<Handle<dyn Writer>, Error> {
        write_in_one_stream(self.clone(), options)
    }

    fn begin(&self, options: &Options, intent: Intent, supervisor: Handle<dyn Supervisor>) -> Result<Opened, Error> {
        let call = Call {
            world: self.clone(),
            supervisor,
        };
        call.enter("begin")?;
        options.allow(&[])?;
        let old_mark = self.state().mark.clone();
        let window = Window {
            after: old_mark.clone(),
            ..Window::default()
        };
        let loaded = intent.needs.mark_name.map(|_| Loaded { window, shelf: None });
        let transaction = Handle::new(Keeping {
            call,
            numbers: Vec::new(),
            old_mark,
            new_mark: None,
        });
        Ok(Opened {
            columns: None,
            loaded,
            transaction,
        })
    }

    fn open_stager(
        &self,
        _: &Options,
        _: Columns,
        _: Ticket,
        _: u32,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Stager>, Error> {
        let call = Call {
            world: self.clone(),
            supervisor,
        };
        Ok(Handle::new(Keeping {
            call,
            numbers: Vec::new(),
            old_mark: None,
            new_mark: None,
        }))
    }
}

/// Each step of the sink in turn. A receipt has its task's numbers.
struct Keeping {
    call: Call,
    numbers: Vec<u8>,
    old_mark: Option<Mark>,
    new_mark: Option<Mark>,
}

impl Transaction for Keeping {
    fn describe(&mut self, _: Columns) -> Result<Target, Error> {
        self.call.enter("describe")?;
        Ok(Target {
            description: "keep".to_owned(),
            columns: Vec::new(),
        })
    }

    fn prepare(self, load: Load) -> Result<Intake, Error> {
        self.call.enter("prepare")?;
        Ok(Intake::Tasks(
            Ticket(Vec::new()),
            Handle::new(Self {
                new_mark: load.mark,
                ..self
            }),
        ))
    }
}

impl Stager for Keeping {
    fn write(&mut self, Batch(batch): Batch) -> Result<(), Error> {
        self.call.enter("write")?;
        self.numbers.extend(
            batch
                .column(0)
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .map(|&number| number as u8),
        );
        Ok(())
    }

    fn finish(self) -> Result<Receipt, Error> {
        self.call.enter("finish")?;
        if self.call.world.has(Flaw::EarlyRows) {
            self.call.world.state().published.extend(&self.numbers);
        }
        Ok(Receipt(self.numbers))
    }
}

impl Staging for Keeping {
    fn stage(self, receipts: Vec<Receipt>) -> Result<Handle<dyn Commit>, Error> {
        self.call.enter("stage")?;
        Ok(Handle::new(Self {
            numbers: receipts.into_iter().flat_map(|Receipt(numbers)| numbers).collect(),
            ..self
        }))
    }
}

impl Commit for Keeping {
    fn commit(self) -> Result<Committed, Error> {
        self.call.enter("commit")?;
        let mut state = self.call.world.state();
        if state.mark != self.old_mark && state.flaw != Some(Flaw::IgnoredRival) {
            return Err(Error::failed("another job has come between"));
        }
        state.published.extend(&self.numbers);
        state.mark = self.new_mark;
        Ok(Committed {
            rows: self.numbers.len() as u64,
            published: None,
        })
    }
}
