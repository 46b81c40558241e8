//! The journal loses nothing to a reader or to damage, and a released one opens whole.

use std::path::{Path, PathBuf};

use lookout::events::{Alert, Event};
use lookout::journal::{FILE_NAME, Filter, JournalReader};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::json;

use crate::support::*;

async fn start(home: &Home) -> Rig {
    let rig = Rig::build(json!({}), Some(home), |builder| builder).await;
    rig.robot.camera(FRONT, frame_of(&pattern(64, 48)));
    rig
}

/// Runs an engine for these questions, and returns its journal's path.
async fn run(home: &Home, ids: &[&str]) -> PathBuf {
    let rig = start(home).await;
    for id in ids {
        rig.answer(json!({"id": id})).await;
    }
    rig.engine.stop().await;
    rig.folder.join(FILE_NAME)
}

/// The ids of the queries that are stored with their ending and their picture.
fn whole_queries(path: &Path) -> Vec<String> {
    let journal = JournalReader::open(path).unwrap();
    let mut records = journal.select(&Filter::default(), 100).unwrap();
    records.retain(|record| record.events.len() == 2 && journal.artifacts(&record.id).unwrap().len() == 1);
    records.into_iter().map(|record| record.id).collect()
}

fn files_beside(path: &Path) -> Vec<PathBuf> {
    let files = path.parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file != path && !file.ends_with("picture-ids.json")).collect()
}

#[tokio::test(start_paused = true)]
async fn records_wait_out_a_reader_even_across_a_restart() {
    for lock in ["BEGIN; SELECT count(*) FROM records", "BEGIN EXCLUSIVE"] {
        let home = Home::new();
        let path = run(&home, &["before"]).await;
        let reader = Connection::open(&path).unwrap();
        reader.execute_batch(lock).unwrap();
        run(&home, &["during", "still"]).await;
        drop(reader);
        run(&home, &["after"]).await;
        assert_eq!(whole_queries(&path), ["before", "during", "still", "after"]);
        assert_eq!(files_beside(&path), [""; 0].map(PathBuf::from));
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_journal_is_set_aside_whole() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|file| file.truncate(file.len() / 2), |file| file.truncate(50), |file| file[..200].fill(b'x')];
    for damage in damages {
        let home = Home::new();
        let path = run(&home, &["old"]).await;
        let mut damaged = std::fs::read(&path).unwrap();
        damage(&mut damaged);
        std::fs::write(&path, &damaged).unwrap();

        run(&home, &["new"]).await;
        assert_eq!(whole_queries(&path), ["new"]);
        let [set_aside] = &files_beside(&path)[..] else { panic!("{:?}", files_beside(&path)) };
        assert!(std::fs::read(set_aside).unwrap() == damaged);
    }
}

#[tokio::test(start_paused = true)]
async fn each_reply_of_the_model_is_kept_even_if_it_is_withheld_or_cut_off() {
    let home = Home::new();
    let rig = start(&home).await;
    rig.model.script([saying("It reads 0.15 bar."), saying("2.0"), saying("The gauge").then_stalling()]);
    rig.error(json!({"schema": {"type": "number", "minimum": 2.0}})).await;
    rig.error(json!({})).await;
    rig.engine.stop().await;
    let records = JournalReader::open(&rig.folder.join(FILE_NAME)).unwrap().select(&Filter::default(), 2).unwrap();
    assert_eq!(records[0].replies, ["It reads 0.15 bar.", "2.0"]);
    assert_eq!(records[1].replies, ["The gauge"]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs LOOKOUT_SAMPLES"]
async fn released_journals_open_whole_and_take_more() {
    for sample in ["stored/journal-v1.sqlite", "stored/0.2.0/journal.sqlite"] {
        opens_whole_and_takes_more(&Path::new(&std::env::var("LOOKOUT_SAMPLES").unwrap()).join(sample)).await;
    }
}

async fn opens_whole_and_takes_more(sample: &Path) {
    let home = Home::new();
    let path = run(&home, &[]).await;
    std::fs::write(&path, std::fs::read(sample).unwrap()).unwrap();
    let count = |table: &str| -> usize {
        let sql = format!("SELECT count(*) FROM {table} AND records.kind != 'check'");
        Connection::open(&path).unwrap().query_row(&sql, [], |row| row.get::<_, i64>(0)).unwrap() as usize
    };
    let stored =
        ["records WHERE 1", "events, records WHERE record = number", "artifacts, records WHERE record = number"]
            .map(count);
    run(&home, &["new"]).await;

    let journal = JournalReader::open(&path).unwrap();
    let mut records = journal.select(&Filter::default(), 100).unwrap();
    assert_eq!(records.pop().unwrap().id, "new");
    let events: Vec<_> = records.iter().flat_map(|record| &record.events).collect();
    assert!(events.iter().all(|&json| Event::deserialize(json).is_ok() || Alert::deserialize(json).is_ok()));
    let files = |record: &lookout::journal::Record| {
        journal
            .artifacts(&record.id)
            .unwrap()
            .into_iter()
            .filter(|(number, _)| *number == record.number)
            .collect::<Vec<_>>()
    };
    let artifacts: Vec<_> = records.iter().flat_map(files).collect();
    assert!(artifacts.iter().all(|(_, artifact)| image::load_from_memory(&artifact.data).is_ok()));
    assert_eq!([records.len(), events.len(), artifacts.len()], stored);
    assert!(stored.iter().all(|&count| count > 0));
}

#[tokio::test(start_paused = true)]
async fn a_search_finds_the_same_with_its_index_and_without() {
    let home = Home::new();
    let rig = start(&home).await;
    for (id, question, answer) in [
        ("door", "Is the DOOR shut?", "Die TÜR ist\nzu."),
        ("sign", "What does the sign say?", r#"It says "50% off" in C:\temp"#),
    ] {
        rig.model.script([saying(answer)]);
        rig.answer(json!({"id": id, "text": question})).await;
    }
    rig.error(json!({"id": "failed", "text": "And the door?", "cameras": ["absent"]})).await;
    rig.engine.stop().await;

    let path = rig.folder.join(FILE_NAME);
    for has_index in [true, false] {
        let found = |words: &str| {
            let filter = Filter { text: Some(words.into()), ..Filter::default() };
            let records = JournalReader::open(&path).unwrap().select(&filter, 100).unwrap();
            records.into_iter().map(|record| record.id).collect::<Vec<_>>().join(" ")
        };
        for (words, ids) in [
            ("door", "door failed"),
            ("tür zu. shut", "door"),
            (r#""50% c:\temp"#, "sign"),
            ("error: absent", "failed"),
            ("?", "door sign failed"),
            // These are in every answer's JSON, and in no text.
            ("evidence", ""),
            ("answer", ""),
            ("door says", ""),
        ] {
            assert_eq!(found(words), ids, "{words}");
        }
        assert_eq!(Connection::open(&path).unwrap().execute_batch("DROP INDEX outcomes").is_ok(), has_index);
    }
}
