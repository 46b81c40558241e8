//! A model's Markdown as HTML that can run nothing, load nothing and lead nowhere.

use pulldown_cmark::{Alignment, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html};

/// Raw HTML stays text. A link or an image becomes its words, followed by its address.
pub fn to_html(markdown: &str) -> String {
    let markdown: String = markdown.split_inclusive('\n').map(keep_all_words).collect();
    let mut addresses = Vec::new();
    let events = Parser::new_ext(&markdown, Options::ENABLE_TABLES).filter_map(|event| {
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

/// As Markdown, `>5 m` would be a quotation that reads "5 m", and `[img1]: clear` a link's definition, which is not shown.
fn keep_all_words(line: &str) -> String {
    let start = line.len() - line.trim_start_matches(|c: char| " -*+.)".contains(c) || c.is_ascii_digit()).len();
    let (bullet, rest) = line.split_at(start);
    let is_hidden = rest.starts_with('>') || (rest.starts_with('[') && rest.contains("]:"));
    format!("{bullet}{}{rest}", if is_hidden { "\\" } else { "" })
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
            (">5 m", "<p>&gt;5 m</p>"),
            ("- >5 m", "<ul>\n<li>&gt;5 m</li>\n</ul>"),
            ("[img1]: blocked", "<p>[img1]: blocked</p>"),
            ("# Clear", "<h4>Clear</h4>"),
            ("~2 m or ~3 m", "<p>~2 m or ~3 m</p>"),
        ] {
            assert_eq!(to_html(markdown).trim(), expected);
        }
    }
}
