//! A model's Markdown as HTML that can run nothing, load nothing and lead nowhere.

use pulldown_cmark::{Alignment, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html};

/// Raw HTML stays text. A link or an image becomes its words, followed by its address.
pub fn to_html(markdown: &str) -> String {
    let mut addresses = Vec::new();
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES).filter_map(|event| {
        Some(match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                addresses.push(dest_url);
                return None;
            }
            Event::End(TagEnd::Link | TagEnd::Image) => Event::Text(format!(" ({})", addresses.pop()?).into()),
            // A notice of a stale sensor is a line of its own, and must not run into the answer.
            Event::SoftBreak => Event::HardBreak,
            Event::Start(Tag::Heading { .. }) => {
                Event::Start(Tag::Heading { level: HeadingLevel::H4, id: None, classes: Vec::new(), attrs: Vec::new() })
            }
            Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
            // Alignment would be an inline style, which the page forbids.
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            other => other,
        })
    });
    let mut output = String::new();
    html::push_html(&mut output, events);
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_from_a_model_runs_loads_or_links() {
        for (markdown, expected) in [
            ("<script>go()</script>", "<p>&lt;script&gt;go()&lt;/script&gt;</p>"),
            ("A <b onclick=go()>b", "<p>A &lt;b onclick=go()&gt;b</p>"),
            ("![map](http://far.example/a.png)", "<p>map (http://far.example/a.png)</p>"),
            ("[**here**](javascript:go)", "<p><strong>here</strong> (javascript:go)</p>"),
            ("[![a](b)](c)", "<p>a (b) (c)</p>"),
            ("# Clear", "<h4>Clear</h4>"),
            ("~2 m or ~3 m", "<p>~2 m or ~3 m</p>"),
        ] {
            assert_eq!(to_html(markdown).trim(), expected);
        }
    }
}
