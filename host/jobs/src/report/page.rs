//! A report as one HTML file.
//!
//! A job's text reaches the page only as JSON, and the script makes only text nodes of it. Should that ever fail, the page's
//! policy still lets nothing run or load but its own script and style.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::Results;

const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    include_str!("page/elements.js"),
    include_str!("page/charts.js"),
    include_str!("page/timeline.js"),
    include_str!("page/details.js"),
    include_str!("page/sections.js"),
);

impl Results {
    pub fn write_page(&self, out: &mut dyn Write) -> io::Result<()> {
        let [script_hash, style_hash] =
            [SCRIPT, STYLE].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
        // With no `<`, no string can end the element or open a comment in it.
        let results = serde_json::to_string(self)?.replace('<', "\\u003c");
        write!(
            out,
            r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Warpcell report</title>
<style>{STYLE}</style>
<main></main>
<noscript>This report needs JavaScript. Without <code>-o</code>, <code>warpcell report</code> prints it as text.</noscript>
<script type="application/json" id="results">{results}</script>
<script type="module">{SCRIPT}</script>
</html>
"#
        )
    }
}
