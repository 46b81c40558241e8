//! Converts a model's Markdown to HTML that is safe to show: it has no scripts, no images and no links.

use pulldown_cmark::{Alignment, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html};

/// Converts Markdown to HTML. Raw HTML is shown as text. A link or an image becomes its text, followed by its address.
pub fn to_html(markdown: &str) -> String {
    let markdown: String = markdown.split_inclusive('\n').map(escape_lossy_syntax).collect();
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
            // Keep line breaks, or the warning about a stale sensor on the first line would run into the answer.
            Event::SoftBreak => Event::HardBreak,
            Event::Start(Tag::Heading { .. }) => {
                Event::Start(Tag::Heading { level: HeadingLevel::H4, id: None, classes: Vec::new(), attrs: Vec::new() })
            }
            Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
            // Alignment would be an inline style, which the page's content security policy forbids.
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            other => other,
        })
    });
    let mut output = String::new();
    html::push_html(&mut output, events);
    output
}

/// Escapes the start of a line where Markdown would drop some of the model's words.
///
/// `>5 m` would become a quotation that reads "5 m", and `[img1]: clear` a link definition, which is not shown at all.
fn escape_lossy_syntax(line: &str) -> String {
    let rest = line.trim_start_matches(|c: char| " -*+.)".contains(c) || c.is_ascii_digit());
    let bullet = &line[..line.len() - rest.len()];
    let needs_escape = rest.starts_with('>') || (rest.starts_with('[') && rest.contains("]:"));
    format!("{bullet}{}{rest}", if needs_escape { "\\" } else { "" })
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
