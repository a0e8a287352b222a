//! The report for a terminal. The advice comes last, where the eye is when the run ends.

use std::fmt;

use comfy_table::{CellAlignment, presets};

use super::Report;
use super::tables::{Table, layout_table};

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Keys")?;
        for keys in &self.key_sets {
            writeln!(f, "  {}: {}", keys.name, keys.sentence())?;
        }
        let rate = self.target_rate;
        writeln!(f, "\nHashes: worst over the keys, and ns per key in the engine at {rate:e}")?;
        writeln!(f, "{}", self.hash_table())?;
        for rivals in self.by_rate() {
            writeln!(f, "\nLayouts sized for {:e}, with ns per key", rivals[0].target_rate)?;
            writeln!(f, "{}", layout_table(rivals, self.machine.simd))?;
        }
        writeln!(f, "\nInserts by threads: ns per key into the large table, at {rate:e}")?;
        writeln!(f, "{}", self.scaling_table())?;
        let (lead, choices) = self.advice();
        write!(f, "\n{}\n\n{lead}", self.method().join("\n"))?;
        choices.iter().try_for_each(|(choice, command)| write!(f, "\n  {choice}\n    {command}"))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(&self.headings);
        table.add_rows(self.rows.iter().map(|row| &row.cells));
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((2, 0));
            if (1..self.headings.len() - 1).contains(&index) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        f.write_str(&table.trim_fmt())
    }
}
