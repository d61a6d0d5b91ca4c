//! A report as text.

use std::io::{self, Write};
use std::time::Duration;

use bytesize::ByteSize;
use indexmap::IndexSet;
use tabwriter::TabWriter;

use super::Results;
use super::ranking::{Place, Ranking};
use super::row::{CYCLES, MEMORY, Row, TIME};

/// Of swept keys, and of figures. A page has the rest.
const MAX_COLUMNS: usize = 9;

impl Results {
    pub fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_rows(out)?;
        for alike in &self.failures {
            write_failure(out, &self.rows[alike[0]], alike.len() - 1)?;
        }
        self.rankings.iter().try_for_each(|ranking| write_ranking(out, ranking))
    }

    fn write_rows(&self, out: &mut dyn Write) -> io::Result<()> {
        let keys: IndexSet<&str> =
            self.rows.iter().flat_map(|row| &row.matrix).map(|(key, _)| &**key).collect();
        let figures: IndexSet<&str> =
            self.rows.iter().flat_map(|row| &row.figures).map(|(name, _)| &**name).collect();
        let [keys, figures] =
            [keys, figures].map(|all| Vec::from_iter(all.into_iter().take(MAX_COLUMNS)));
        let devices = IndexSet::<_>::from_iter(self.rows.iter().map(|row| &row.device));
        let shows_device = devices.len() > 1 && !keys.contains(&"device");

        let head = [
            &["id"],
            &keys[..],
            shows_device.then_some("device").as_slice(),
            &["status"],
            &figures,
        ]
        .concat();
        let cells = |row: &Row| {
            let mut cells = vec![row.id.clone()];
            cells.extend(keys.iter().map(|key| row.swept(key).unwrap_or("-").into()));
            cells.extend(shows_device.then(|| row.device.clone()));
            cells.push(row.failure.as_ref().map_or(row.status, |failure| &failure.code).into());
            cells.extend(figures.iter().map(|name| figure_text(name, row.figure(name))));
            cells
        };
        write_aligned(out, &head, self.rows.iter().map(cells))
    }
}

fn write_aligned(
    out: &mut dyn Write,
    head: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut table = TabWriter::new(out);
    writeln!(table, "{}", head.join("\t"))?;
    for cells in rows {
        writeln!(table, "{}", cells.join("\t"))?;
    }
    table.flush()
}

fn figure_text(name: &str, figure: Option<f64>) -> String {
    match (name, figure) {
        (_, None) => "-".into(),
        (TIME, Some(time)) => {
            format!("{:.1?}", Duration::try_from_secs_f64(time / 1e6).unwrap_or_default())
        }
        (MEMORY, Some(bytes)) => ByteSize(bytes as u64).to_string(),
        (CYCLES, Some(cycles)) => format!("{cycles:.0}"),
        (_, Some(whole)) if whole.fract() == 0.0 || whole.abs() >= 1000.0 => format!("{whole:.0}"),
        (_, Some(tiny)) if tiny.abs() < 0.01 => format!("{tiny:.2e}"),
        (_, Some(other)) => format!("{other:.3}"),
    }
}

/// Its later lines are indented, so that none can pass for another job's.
fn write_failure(out: &mut dyn Write, row: &Row, others: usize) -> io::Result<()> {
    let Some(failure) = &row.failure else { return Ok(()) };
    let swept = String::from_iter(row.matrix.iter().map(|(key, value)| format!(" {key}={value}")));
    let others = if others > 0 { format!(", and {others} more") } else { String::new() };
    writeln!(out, "\n{}{swept}{others}: {} ({})", row.id, row.status, failure.code)?;
    failure.message.lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    failure
        .source_lines
        .iter()
        .try_for_each(|it| writeln!(out, "  {}:{} | {}", it.file, it.line, it.text))
}

fn write_ranking(
    out: &mut dyn Write,
    Ranking { device, measure, places }: &Ranking,
) -> io::Result<()> {
    writeln!(
        out,
        "\nranking on {device}, by cases passed and then by the geometric mean of their {measure}"
    )?;
    let cells = |place: &Place| {
        vec![
            place.rank.to_string(),
            place.submission.clone(),
            format!("{} of {}", place.passed, place.cases),
            figure_text(measure, place.cost),
            place.over_best.map_or("-".into(), |ratio| format!("{ratio:.2}")),
        ]
    };
    write_aligned(
        out,
        &["rank", "submission", "passed", measure, "over best"],
        places.iter().map(cells),
    )
}
