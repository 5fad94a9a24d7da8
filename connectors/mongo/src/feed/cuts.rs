//! Divides files between their documents. What cannot be cut for certain stays whole.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use unmoor_records::Error;

use super::chunk::Framer;
use super::export::Export;
use super::section::{BUFFER_BYTES, Format, Section, read_range};
use crate::json::MAX_DOCUMENT_BYTES;

/// How much of an export must read as whole documents up to a cut. No comment is that long.
const PROOF_BYTES: u64 = 256 << 10;
/// How far a line that starts a document is looked for.
const MAX_SEARCH_BYTES: u64 = 32 << 20;

/// Divides `files` into up to `count` lists of sections, of about equal size and at least `min_bytes`. Each section
/// comes with the number of its file.
pub fn divide(
    files: &[Section],
    count: u64,
    min_bytes: u64,
    go_on: &dyn Fn() -> Result<(), Error>,
) -> Result<Vec<Vec<(usize, Section)>>, Error> {
    // Whoever reads a file reports what is wrong with it.
    let look = |file: &Section| file.path.metadata().map_or((0, 0), |file| (file.len(), file.ino()));
    let looks: Vec<_> = files.iter().map(look).collect();
    let total: u64 = looks.iter().map(|(length, _)| length).sum();
    let count = count.min(total / min_bytes).max(1);
    let mut splits = Vec::new();
    let mut open = Vec::new();
    let mut before = 0;
    let goal = |ended: usize| {
        Some(ended as u64 + 1)
            .filter(|next| *next < count)
            .map(|next| total / count * next)
    };
    for (number, (file, &(length, _))) in files.iter().zip(&looks).enumerate() {
        let format = if count > 1 { file.bare_format() } else { None };
        let mut start = 0;
        let section = |range| {
            (
                number,
                Section {
                    range: format.zip(range),
                    ..file.clone()
                },
            )
        };
        while let Some(format) = format
            && let Some(goal) = goal(splits.len()).map(|goal| goal.saturating_sub(before).max(start + 1))
            && goal < length
            && let Some(cut) = find_cut(&file.path, format, start, goal, go_on)?.filter(|cut| *cut < length)
        {
            open.push(section(Some(start..cut)));
            splits.push(std::mem::take(&mut open));
            start = cut;
        }
        open.push(section((start > 0).then_some(start..length)));
        before += length;
        if goal(splits.len()).is_some_and(|goal| before >= goal) {
            splits.push(std::mem::take(&mut open));
        }
    }
    splits.extend(Some(open).filter(|last| !last.is_empty()));
    if files.iter().map(look).ne(looks) {
        return Ok(vec![files.iter().cloned().enumerate().collect()]);
    }
    Ok(splits)
}

/// Where a document starts, soon after `goal`. One starts at `start`.
fn find_cut(
    path: &Path,
    format: Format,
    start: u64,
    goal: u64,
    go_on: &dyn Fn() -> Result<(), Error>,
) -> Result<Option<u64>, Error> {
    if format == Format::Export {
        return Ok(cut_export(path, goal).ok().flatten());
    }
    // Nothing in a dump shows where a document starts, but the length of the one before.
    let Ok(mut input) = File::open(path).map(|file| BufReader::with_capacity(BUFFER_BYTES, file)) else {
        return Ok(None);
    };
    let mut at = start;
    let mut skip = start;
    for step in 0_u64.. {
        let mut length = [0; 4];
        let was_read = input.seek_relative(skip as i64).is_ok() && input.read_exact(&mut length).is_ok();
        let length = u32::from_le_bytes(length) as usize;
        if !was_read || !(5..=MAX_DOCUMENT_BYTES).contains(&length) {
            break;
        } else if at >= goal {
            return Ok(Some(at));
        } else if step % 4096 == 0 {
            go_on()?;
        }
        at += length as u64;
        skip = length as u64 - 4;
    }
    Ok(None)
}

/// Finds where a document of an export starts, soon after `goal`. JSON has no `}`, line end and `{` within a document.
/// A comment or an old function may, so the text before the cut is read as well.
fn cut_export(path: &Path, goal: u64) -> io::Result<Option<u64>> {
    // Each part of an array would lack one of its brackets. It may start after a comment, or after some documents.
    let mut head = Export::new(read_range(path, 0..PROOF_BYTES)?, BUFFER_BYTES);
    while !head.is_in_array() && matches!(head.next(&mut Vec::new()), Ok(Some(_))) {}
    if head.is_in_array() || ends_with_a_bracket(path)? {
        return Ok(None);
    }
    let Some(from) = next_start(path, goal.saturating_sub(PROOF_BYTES))? else {
        return Ok(None);
    };
    let Some(cut) = next_start(path, from + PROOF_BYTES)? else {
        return Ok(None);
    };
    let mut export = Export::new(read_range(path, from..cut)?, BUFFER_BYTES);
    let mut bson = Vec::new();
    loop {
        match export.next(&mut bson) {
            Ok(Some(_)) => bson.clear(),
            ending => return Ok(ending.is_ok().then_some(cut)),
        }
    }
}

fn ends_with_a_bracket(path: &Path) -> io::Result<bool> {
    let length = path.metadata()?.len();
    let mut tail = Vec::new();
    read_range(path, length.saturating_sub(4096)..length)?.read_to_end(&mut tail)?;
    Ok(tail.trim_ascii_end().ends_with(b"]"))
}

/// The first `{` from `offset` on that starts a line, and follows a `}` or a comment.
fn next_start(path: &Path, mut offset: u64) -> io::Result<Option<u64>> {
    let mut input = read_range(path, offset..offset + MAX_SEARCH_BYTES)?;
    let mut line = Vec::new();
    let mut is_after_document = false;
    while input.read_until(b'\n', &mut line)? > 0 {
        if is_after_document && line[0] == b'{' {
            return Ok(Some(offset));
        }
        is_after_document = line
            .trim_ascii_end()
            .last()
            .map_or(is_after_document, |last| b"}/".contains(last));
        offset += line.len() as u64;
        line.clear();
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::*;
    use crate::feed::Chunk;
    use crate::feed::file::Files;

    /// The documents of each split, and those of the files.
    fn read(files: &[(&str, Vec<u8>)], count: u64) -> (Vec<Vec<u8>>, Vec<u8>) {
        let folder = tempfile::tempdir().unwrap();
        let write = |(name, bytes): &(&str, Vec<u8>)| {
            std::fs::write(folder.path().join(name), bytes).unwrap();
            Section::whole(folder.path().join(name))
        };
        let documents = |sections: Vec<Section>| {
            let mut files = Files::new(sections);
            std::iter::from_fn(|| files.next(Vec::new(), None).unwrap())
                .flat_map(Chunk::into_room)
                .collect()
        };
        let files: Vec<_> = files.iter().map(write).collect();
        let splits = divide(&files, count, 1, &|| Ok(())).unwrap().into_iter();
        (
            splits
                .map(|split| documents(split.into_iter().map(|(_, section)| section).collect()))
                .collect(),
            documents(files),
        )
    }

    fn export(line: impl Fn(usize, String) -> String) -> Vec<u8> {
        (0..2000)
            .flat_map(|n| line(n, format!("\"n\":{n},\"t\":\"{}\"", "x".repeat(900))).into_bytes())
            .collect()
    }

    #[test]
    fn splits_have_each_document_once_and_in_order() {
        // Its values look like documents too.
        let inner = bson::Binary {
            subtype: 0.into(),
            bytes: doc! { "n": 0 }.to_vec().unwrap().repeat(50),
        };
        let dump: Vec<_> = (0..2000)
            .flat_map(|n| doc! { "n": n, "b": &inner }.to_vec().unwrap())
            .collect();
        let lines = export(|_, fields| format!("{{{fields}}}\n"));
        for (files, expected) in [
            (vec![("a.bson", dump.clone())], 3),
            (vec![("a.json", lines.clone())], 3),
            (
                vec![(
                    "a.json",
                    [
                        b"\xef\xbb\xbf",
                        &export(|_, fields| format!("{{{fields}}}\r\n\r\n"))[..],
                    ]
                    .concat(),
                )],
                3,
            ),
            (
                vec![(
                    "a.json",
                    export(|_, fields| format!("{{\n\"l\":[\n{{}},\n{{{fields}}}\n]}}\n")),
                )],
                3,
            ),
            (
                vec![("a.json", export(|n, fields| format!("/* {n} */\n{{{fields}}}\n")))],
                3,
            ),
            (vec![("a.json", [b"[", &lines[..], b"]"].concat())], 1),
            (
                vec![
                    ("a.json", b"{}".into()),
                    ("b.bson", dump),
                    ("c.json", Vec::new()),
                    ("d.json", lines),
                ],
                3,
            ),
        ] {
            let (splits, whole) = read(&files, 3);
            assert!(
                splits.len() == expected && splits.concat() == whole,
                "{}: {}",
                splits.len(),
                files[0].1[..2].escape_ascii()
            );
            assert!(splits.iter().all(|split| split.len() > whole.len() / 5));
        }
    }

    #[test]
    fn documents_that_are_commented_out_are_not_cut_into() {
        let commented = export(|n, fields| match n {
            980 => "/*\n".to_owned(),
            1020 => "*/\n".to_owned(),
            _ => format!("{{{fields}}}\n"),
        });
        let (splits, whole) = read(&[("a.json", commented)], 2);
        assert!(splits.concat() == whole);
    }
}
