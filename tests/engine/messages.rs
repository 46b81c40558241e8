//! Messages and their media, as a program that uses the library makes them.

use lookout::frame::{FileFormat, Frame, FrameError, RawLayout};
use lookout::message::{Audio, Content, Image, MediaError, Message, ToolResult};
use lookout::tools::{Style, render};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const ORANGE: [u8; 3] = [255, 128, 0];

fn orange() -> Image {
    Image::from_pixels(40, 30, &ORANGE.repeat(40 * 30)).unwrap()
}

async fn serve_once(file: Vec<u8>) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/orange.png", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut connection, _) = listener.accept().await.unwrap();
        assert!(connection.read(&mut [0; 4096]).await.unwrap() > 0);
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", file.len());
        connection.write_all(&[head.as_bytes(), &file].concat()).await.unwrap();
    });
    url
}

#[tokio::test]
async fn every_source_gives_the_same_png() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("an orange.png");
    std::fs::write(&path, orange().data()).unwrap();
    let layout = RawLayout { width: 40, height: 30, encoding: "bgr8".into(), step: 120, big_endian: false };
    let frame = Frame::raw(layout, [0, 128, 255].repeat(40 * 30));

    for image in [
        render(&frame, Style { format: FileFormat::Png, max_side: 0 }).unwrap(),
        Image::from_bytes(orange().data()).unwrap(),
        Image::from_pixels(40, 30, &[255, 128, 0, 0].repeat(40 * 30)).unwrap(),
        Image::from_float_pixels(40, 30, &[1.5, 0.5, f32::NAN].repeat(40 * 30)).unwrap(),
        Image::load(path.to_str().unwrap()).await.unwrap(),
        Image::load(url::Url::from_file_path(&path).unwrap().as_str()).await.unwrap(),
        Image::load(&serve_once(orange().data().to_vec()).await).await.unwrap(),
    ] {
        let decoded = image::load_from_memory_with_format(image.data(), image::ImageFormat::Png).unwrap();
        assert_eq!((image.size(), decoded.into_bytes()), ((40, 30), ORANGE.repeat(40 * 30)));
    }
}

#[tokio::test]
async fn bad_media_are_refused_with_their_cause() {
    assert!(matches!(Image::from_pixels(2, 2, &[0; 8]), Err(MediaError::BadPixels { samples: 8, .. })));
    assert!(matches!(Image::from_pixels(0, 2, &[]), Err(MediaError::BadImage(FrameError::Empty { .. }))));
    assert!(matches!(Image::from_bytes(b"<html>"), Err(MediaError::BadImage(FrameError::NotAPhoto(_)))));
    assert!(matches!(Audio::from_bytes(orange().data().clone()), Err(MediaError::BadAudio)));
    assert!(Image::load("/dev/zero").await.unwrap_err().to_string().contains("larger than 32 MiB"));
}

#[test]
fn printing_a_message_summarises_its_media() {
    let audio = Audio::from_bytes([b"RIFF\0\0\0\0WAVEfmt ".as_slice(), &[0; 9984]].concat()).unwrap();
    let content = Content::from("Look.").with_image(orange()).with_audio(audio);
    let summary = format!("Look. [image/png 40x30, {} bytes] [audio/wav, 10000 bytes]", orange().data().len());
    let result = ToolResult { call_id: "1".into(), name: "zoom".into(), content: content.clone(), is_error: false };
    for (message, role) in [
        (Message::System(content.clone()), "system"),
        (Message::Human(content.clone()), "human"),
        (Message::assistant(content), "assistant"),
        (Message::Tool(result), "tool zoom"),
    ] {
        assert_eq!(message.to_string(), format!("{role}: {summary}"));
        assert!(format!("{message:?}").len() < 300);
    }
}
