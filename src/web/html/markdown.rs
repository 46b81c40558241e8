//! Converts a model's Markdown to HTML that is safe to show, and that says what the model said.
//!
//! The HTML has no scripts, no images and no links. Markdown can change an answer's meaning: `30*40*50` would read
//! 304050, and `>5 m` would read 5 m. So an answer is shown as plain text unless all its words, numbers and comparisons
//! come through.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html};

/// Converts Markdown to HTML. Raw HTML is shown as text. A link or an image becomes its text, followed by its address.
pub fn to_html(markdown: &str) -> String {
    let mut events = safe_events(markdown);
    if tokens(&text_of(&events)) != tokens(markdown) {
        let lines = markdown.trim().lines().flat_map(|line| [Event::HardBreak, Event::Text(line.into())]).skip(1);
        events =
            [Event::Start(Tag::Paragraph)].into_iter().chain(lines).chain([Event::End(TagEnd::Paragraph)]).collect();
    }
    let mut output = String::new();
    html::push_html(&mut output, events.into_iter());
    output
}

fn safe_events(markdown: &str) -> Vec<Event<'_>> {
    let (mut events, mut addresses) = (Vec::new(), Vec::new());
    for (event, source) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
        events.push(match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                addresses.push(dest_url);
                continue;
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                Event::Text(addresses.pop().map(|address| format!(" ({address})")).unwrap_or_default().into())
            }
            Event::SoftBreak => Event::HardBreak,
            Event::Start(Tag::Heading { .. }) => {
                Event::Start(Tag::Heading { level: HeadingLevel::H4, id: None, classes: Vec::new(), attrs: Vec::new() })
            }
            Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
            // Alignment would be an inline style, which the page's content security policy forbids.
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            other => other,
        });
        // An item keeps the marker that was typed, as that may be a shelf's number or a minus sign. The styles give
        // lists no markers of their own.
        if events.last() == Some(&Event::Start(Tag::Item)) {
            let marker = markdown[source].split_whitespace().next().unwrap_or_default();
            events.push(Event::Text(format!("{} ", marker.replace('*', "•")).into()));
        }
    }
    events
}

/// The text of these events as a reader gets it, with a space between blocks.
fn text_of(events: &[Event<'_>]) -> String {
    let text = |event: &Event<'_>| match event {
        Event::Text(text) | Event::Code(text) => text.to_string(),
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => format!(" {language} "),
        Event::Start(Tag::Emphasis | Tag::Strong) | Event::End(TagEnd::Emphasis | TagEnd::Strong) => String::new(),
        _ => " ".into(),
    };
    events.iter().map(text).collect()
}

/// The words, the numbers and the signs of comparison in a text.
fn tokens(text: &str) -> Vec<&str> {
    text.split(|letter: char| !letter.is_alphanumeric() && !"<>".contains(letter))
        .filter(|token| !token.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_renders(cases: &[(&str, &str)]) {
        for (markdown, expected) in cases {
            assert_eq!(to_html(markdown).replace('\n', ""), *expected);
        }
    }

    #[test]
    fn nothing_from_a_model_runs_loads_or_links() {
        assert_renders(&[
            ("<script>go()</script>", "<p>&lt;script&gt;go()&lt;/script&gt;</p>"),
            ("A <b onclick=go()>b", "<p>A &lt;b onclick=go()&gt;b</p>"),
            ("![map](http://far.example/a.png)", "<p>map (http://far.example/a.png)</p>"),
            ("[**here**](javascript:go)", "<p><strong>here</strong> (javascript:go)</p>"),
            ("[![a](b)](c)", "<p>a (b) (c)</p>"),
            ("# Clear", "<h4>Clear</h4>"),
        ]);
    }

    #[test]
    fn no_number_sign_or_word_is_changed() {
        assert_renders(&[
            ("30*40*50 cm", "<p>30*40*50 cm</p>"),
            ("7. full\n3. empty\n9. full", "<ol start=\"7\"><li>7. full</li><li>3. empty</li><li>9. full</li></ol>"),
            ("- 5 m", "<ul><li>- 5 m</li></ul>"),
            ("```text\n> READY\n```", "<pre><code class=\"language-text\">&gt; READY</code></pre>"),
            ("It is\n>5 m", "<p>It is<br />&gt;5 m</p>"),
            ("- >5 m", "<p>- &gt;5 m</p>"),
            ("[img1]: blocked", "<p>[img1]: blocked</p>"),
            ("a|b\n-|-\n1|2|3", "<p>a|b<br />-|-<br />1|2|3</p>"),
            ("~2 m or ~3 m", "<p>~2 m or ~3 m</p>"),
        ]);
    }
}
