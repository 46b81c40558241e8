//! What the past costs: a search of a large memory, and the disk that a shift fills.
//!
//! Arguments choose by a part of the name. The second needs `LOOKOUT_SAMPLES`, for real photos.

#[allow(dead_code, unused_imports, reason = "the benchmark uses only a part")]
#[path = "../tests/engine/support/mod.rs"]
mod support;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use image::imageops;
use lookout::frame::Pixels;
use lookout::search::Embedder;
use serde_json::json;
use support::*;

const KEYFRAMES: u32 = 100_000;
const COMPONENTS: u32 = 768;

fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_chosen = |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    if is_chosen("search") {
        runtime.block_on(search());
    }
    match std::env::var("LOOKOUT_SAMPLES") {
        Ok(samples) if is_chosen("shift") => {
            for name in ["forest_1440x1080.png", "road_1920x1200.png"] {
                runtime.block_on(shift(&Path::new(&samples).join("frames").join(name)));
            }
        }
        Err(_) if is_chosen("shift") => println!("shift: skipped, as LOOKOUT_SAMPLES is not set"),
        _ => {}
    }
}

/// It takes no time, so that what is measured is the search.
struct RandomEmbedder;

impl Embedder for RandomEmbedder {
    fn embed_picture(&self, _: &Pixels) -> anyhow::Result<Vec<f32>> {
        self.embed_text("")
    }

    fn embed_text(&self, text: &str) -> anyhow::Result<Vec<f32>> {
        Ok((0..COMPONENTS).map(|place| random(place, text.len() as u64, 200) as f32 - 100.0).collect())
    }
}

async fn start(home: &Home) -> Rig {
    let parameters =
        json!({"memory.max_mb": 10_000, "memory.model": "random", "history.seconds": 0, "journal.max_mb": 0});
    Rig::build(parameters, Some(home), |builder| builder.embedder(Arc::new(RandomEmbedder))).await
}

async fn search() {
    let home = Home::new();
    let rig = start(&home).await;
    let camera = rig.robot.camera(FRONT, frame_of(&wall(1920, 1080, 0)));
    until("a keyframe", || rig.engine.status().memory.unwrap().keyframes == 1).await;
    camera.unplug();
    rig.engine.stop().await;
    // The one stored picture stands for all. Only those that are returned are ever read.
    let fill = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 2 UNION SELECT n + 1 FROM numbers WHERE n < {KEYFRAMES})
         INSERT INTO keyframes SELECT n, camera, time_ns - n * 1000000000,
             json_object('frame', 'map', 'x', n % 100, 'y', n % 37, 'yaw_deg', 0), 'null', '[]' FROM numbers, keyframes;
         INSERT INTO pictures SELECT id, about, 1, x'000000', jpeg FROM keyframes, pictures WHERE id > 1;
         INSERT OR REPLACE INTO embeddings SELECT id, 'random', 0, randomblob({COMPONENTS}) FROM keyframes"
    );
    rusqlite::Connection::open(rig.folder.join("memory.sqlite")).unwrap().execute_batch(&fill).unwrap();

    let started = Instant::now();
    let rig = start(&home).await;
    println!("search: {:?} opened in {:.0?}", rig.engine.status().memory.unwrap(), started.elapsed());
    for arguments in [json!({"text": "a box"}), json!({"text": "a box", "x": 5, "y": 5, "from": "10h"}), json!({})] {
        let mut times = Vec::new();
        for _ in 0..11 {
            let started = Instant::now();
            assert_eq!(rig.engine.tools("").call("find", &arguments).await.evidence.len(), 4);
            times.push(started.elapsed());
        }
        times.sort();
        println!("  {arguments}: median {:.0?}, slowest {:.0?}, with four pictures", times[5], times[10]);
    }
}

/// A 1080p camera pans over a photo, never showing the same again. `LOOKOUT_MINUTES` is how long.
async fn shift(photo: &Path) {
    let minutes: f64 = std::env::var("LOOKOUT_MINUTES").map_or(5.0, |minutes| minutes.parse().unwrap());
    let scene = imageops::resize(&image::open(photo).unwrap().into_rgb8(), 2400, 1500, imageops::FilterType::Lanczos3);
    let home = Home::new();
    let rig = start(&home).await;
    rig.robot.drive("map", "base_link", |seconds| ([seconds, 0.0, 0.0].into(), Default::default()));
    let camera = rig.robot.camera(FRONT, solid(RED));
    camera.set_rate(4.0);
    camera.show_each(move |number, _| {
        let [left, top] = [(number * 37 % 480), (number * 23 % 420)].map(|offset| offset as usize);
        let rows = scene.chunks(2400 * 3).skip(top).take(1080).map(|row| &row[left * 3..][..1920 * 3]);
        raw("rgb8", 1920, 1080, rows.collect::<Vec<_>>().concat())
    });
    pass(minutes * 60.0).await;
    camera.unplug();
    let newest = rig.engine.tools("").call("find", &json!({"count": 2})).await.evidence.remove(1);
    let status = rig.engine.status().memory.unwrap();
    rig.engine.stop().await;
    let connection = rusqlite::Connection::open(rig.folder.join("memory.sqlite")).unwrap();
    let select = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let megabytes = connection.query_row(select, [], |row| row.get::<_, f64>(0)).unwrap() / 1e6;
    println!(
        "shift over {}: {megabytes:.1} MB in {minutes} min, or {:.2} GB in eight hours; stored at {:?}; {status:?}",
        photo.file_name().unwrap().display(),
        megabytes * 480.0 / minutes / 1000.0,
        newest.size
    );
}
