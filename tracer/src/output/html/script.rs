//! The parts of the pages' script, and the data that they read.

use serde_json::Value;

pub const STYLE_SHEET: &str = include_str!("page.css");

/// What all other parts use.
pub const BASICS: &str = concat!(
    include_str!("script/elements.js"),
    include_str!("script/units.js"),
    include_str!("script/canvas.js"),
);

pub const FLAME: &str = concat!(
    include_str!("script/flame/tree.js"),
    include_str!("script/flame/layout.js"),
    include_str!("script/flame/view.js"),
);

/// Draws the report page.
pub const REPORT: &str = concat!(
    include_str!("script/table.js"),
    include_str!("script/histogram.js"),
    include_str!("script/links.js"),
    include_str!("script/answer.js"),
    include_str!("script/summary.js"),
    include_str!("script/wakeup.js"),
    include_str!("script/requests/waterfall.js"),
    include_str!("script/requests/view.js"),
    include_str!("script/timeline/lanes.js"),
    include_str!("script/timeline/drawing.js"),
    include_str!("script/timeline/view.js"),
    include_str!("script/flow.js"),
    include_str!("script/changes.js"),
    include_str!("script/page.js"),
);

/// Puts a flame graph that can be explored in the place of an SVG's picture.
pub const STANDALONE_FLAME: &str = include_str!("script/flame/standalone.js");

/// Returns the element that runs these parts, in a scope of their own.
pub fn element(parts: &[&str]) -> String {
    format!("<script>\n\"use strict\";\n{{\n{}}}\n</script>", parts.concat())
}

/// Returns JSON that cannot end the element that it is in, in HTML or in XML.
pub fn inert(data: &Value) -> String {
    data.to_string().replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}
