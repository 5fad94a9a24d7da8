use std::rc::Rc;
use std::sync::mpsc::Receiver;

use unmoor_spi::{Handle, interface};

#[interface]
trait Collector {
    fn put(&mut self, number: u8);
}

#[interface]
trait Operator {
    fn keep(&self, out: &'static mut dyn Collector);
    fn short<'a>(&self, text: &'a str) -> Box<dyn Collector + 'a>;
    fn fill(&self, log: &mut Vec<u8>) -> Box<dyn Collector + '_>;
}

#[interface]
trait Table {
    fn edit(&mut self) -> Box<dyn Collector + '_>;
    fn count(&self) -> u8;
}

impl Table for Receiver<u8> {
    fn edit(&mut self) -> Box<dyn Collector + '_> {
        todo!()
    }

    fn count(&self) -> u8 {
        0
    }
}

impl Collector for Rc<u8> {
    fn put(&mut self, _: u8) {}
}

fn not_sync(rows: Receiver<u8>) -> Handle<dyn Table> {
    Handle::new(rows)
}

fn not_send(count: Rc<u8>) -> Handle<dyn Collector> {
    Handle::new(count)
}

fn outlived(mut table: Handle<dyn Table>) {
    let mut edit = table.edit().unwrap();
    drop(table);
    edit.put(1);
}

fn main() {}
