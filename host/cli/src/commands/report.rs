//! `warpcell report`.

use warpcell_jobs::data::Destination;
use warpcell_jobs::report::Results;
use warpcell_jobs::{Failure, Result};

use crate::invocation::Invocation;
use crate::options::ReportArguments;
use crate::report::Report;

pub fn execute(arguments: &ReportArguments, invocation: &Invocation) -> Result<Report> {
    let page = arguments.output.as_deref().map(Destination::check).transpose()?;
    if page.as_ref().is_some_and(|page| page.is_the_file(&arguments.results)) {
        return Err(Failure::usage("the page would replace the results; give -o another name"));
    }
    let results = Results::read(&arguments.results)?;
    let mut report = Report::default()
        .field("verdicts", results.count())
        .field("rankings", results.rankings.clone());
    let Some(page) = page else {
        report = report.summary(results.notes.clone());
        report.text.push(Box::new(move |out| results.write_table(out)));
        return Ok(report);
    };
    invocation.save(&page, &|out| results.write_page(out))?;
    let file = page.path().display().to_string();
    Ok(report.summary([format!("wrote {file}")]).field("file", file))
}
