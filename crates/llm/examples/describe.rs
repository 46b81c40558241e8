//! Asks the model of a local server, such as llama.cpp's, about a picture.
//!
//! ```sh
//! cargo run -p lookout-llm --example describe -- http://127.0.0.1:8080/v1 photo.jpg "What is this?"
//! ```

use lookout_llm::message::{Content, Image, Message};
use lookout_llm::{Client, Model, ModelOptions, Provider, Request, Server};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, picture, question] = arguments.as_slice() else {
        anyhow::bail!("give the server's address, a picture and a question");
    };
    let client = Client::new(Server::new(Provider::OpenAiCompatible, url.parse()?))?;
    let messages = [Message::Human(Content::from(question.as_str()).with_image(Image::load(picture).await?))];

    let options = ModelOptions::default();
    let reply = client.complete(Request::new(&options, &messages), &mut |text| print!("{text}")).await?;
    println!("\n({})", reply.usage);
    Ok(())
}
