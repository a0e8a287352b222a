//! `man`: one manual page, from the definitions that `--help` shows.

use std::io::{self, Write};

use clap::Command;
use clap_mangen::Man;

/// The page in roff, with a section for each subcommand.
pub fn page(command: Command) -> io::Result<Vec<u8>> {
    let (command, mut page) = (command.disable_help_subcommand(true), Vec::new());
    let whole = Man::new(command.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    whole.render_options_section(&mut page)?;
    render_notes(&command, &mut page)?;
    for subcommand in command.get_subcommands() {
        let name = format!("{} {}", command.get_name(), subcommand.get_name());
        let part = Man::new(subcommand.clone().bin_name(&name).disable_help_flag(true));
        let mut section = Vec::new();
        part.render_description_section(&mut section)?;
        part.render_synopsis_section(&mut section)?;
        part.render_options_section(&mut section)?;
        render_notes(subcommand, &mut section)?;
        let nested = String::from_utf8_lossy(&section).replace("\n.SH ", "\n.SS ");
        write!(
            page,
            ".SH \"{}\"\n{}",
            name.to_uppercase(),
            nested.replacen(".SS DESCRIPTION\n", "", 1)
        )?;
    }
    Ok(page)
}

/// The examples and exit codes, with their lines kept as they are.
fn render_notes(command: &Command, out: &mut Vec<u8>) -> io::Result<()> {
    let Some(notes) = command.get_after_help() else { return Ok(()) };
    let mut roff = clap_mangen::roff::Roff::new();
    roff.control("SH", ["NOTES"]).control("nf", []);
    roff.text([clap_mangen::roff::roman(notes.to_string())]).control("fi", []).to_writer(out)
}
